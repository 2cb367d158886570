"""A plug-in with a method and an architecture. It is also a config: jaxkd train --config=docs/my_plugin.py"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax

import jaxkd


class PlainNet(jaxkd.Network):
    """Each stage halves the resolution. `Network` adds the pooling and the head."""

    @nn.compact
    def stage(self, index, x, train=False):
        x = nn.Conv(16 << index, (3, 3), 2, use_bias=False, dtype=x.dtype, name=f"conv{index}")(x)
        return nn.relu(nn.BatchNorm(not train, momentum=0.9, dtype=x.dtype, name=f"norm{index}")(x))


def humble(models, batch, key, settings):
    """Cross-entropy, with a penalty on confidence (Pereyra et al., 2017)."""
    logits, stats = models.student.whole(batch.global_view, key)
    main = optax.softmax_cross_entropy_with_integer_labels(logits, batch.labels)
    entropy = -jnp.sum(jax.nn.softmax(logits) * jax.nn.log_softmax(logits), -1)
    loss = jnp.mean(main - settings["humility"] * entropy)
    return jaxkd.Outcome(loss, stats, {"entropy": entropy})


jaxkd.register_architecture("plain_net", PlainNet)
jaxkd.register_method("humble", humble, settings={"humility": 0.1})


def get_config():
    keys = {"method": "humble", "model.name": "plain_net", "model.weights": "random", "train.learning_rate": 0.1}
    return jaxkd.load_config("demo", keys)
