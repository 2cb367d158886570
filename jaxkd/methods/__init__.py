"""The methods, by name. Each is a pure function from models, a batch and a key to a loss."""

from jaxkd.methods.base import Method
from jaxkd.methods.finetune import finetune
from jaxkd.methods.hybrid import hybrid_blocks, make_adapters
from jaxkd.methods.kd import distil
from jaxkd.methods.kdctcnet import local_global
from jaxkd.methods.sam import make_attention, self_boosting
from jaxkd.methods.sampling import sampling
from jaxkd.methods.smoothing import label_smoothing
from jaxkd.methods.soft_labels import soft_labels
from jaxkd.methods.virtual_teacher import virtual_teacher

METHODS = {
    "finetune": Method(finetune),
    "kdctcnet": Method(local_global, crops=True),
    "sampling": Method(sampling, crops=True),
    "sam": Method(self_boosting, own=make_attention, convolutional=True),
    "kd": Method(distil, taught=True),
    "fewshot": Method(soft_labels, taught=True, memorised=True),
    "label_smoothing": Method(label_smoothing),
    "virtual_teacher": Method(virtual_teacher),
    "hybrid": Method(hybrid_blocks, taught=True, own=make_adapters, convolutional=True),
}
