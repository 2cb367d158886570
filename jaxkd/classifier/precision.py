"""Gives a model its ONNX graphs: in int8 where that agrees with float32 on the run's own tiles."""

import dataclasses
import logging

import numpy as np

from jaxkd.classifier.deriving import head_graph, int8_graph
from jaxkd.classifier.engines import Graphs, onnx_engine
from jaxkd.classifier.model import Classifier
from jaxkd.data import synthetic
from jaxkd.data.dataset import Dataset
from jaxkd.images.decode import digest
from jaxkd.images.resize import Size
from jaxkd.images.restaining import restained
from jaxkd.images.scale import middle
from jaxkd.support.threads import ahead, in_batches

log = logging.getLogger(__name__)
MOST_DISAGREEMENT = 0.02  # the mean share of probability that moves to another class
_CALIBRATING, _CHECKING = 16, 32  # tiles, each with a restained copy


def with_graphs(model: Classifier, dataset: Dataset, int8: bool) -> Classifier:
    """For a network that the run has trained. It is calibrated on some of the run's tiles, and checked on others."""
    if not (exact := model.derived_graphs(keep=False)):
        return model
    if int8 and model.dtype != "float32":
        examples = _with_copies(dataset.store.take(dataset.classes_in_turn(_CALIBRATING)))
        if quick := int8_graph(model.forward, exact.embed, examples, keep=False):
            graphs = exact._replace(embed=quick, precision="int8")
            exact = graphs if _agree(model, graphs, exact, dataset) else exact
    return dataclasses.replace(model, graphs=exact)


def with_frozen_graphs(model: Classifier, int8: bool = True) -> Classifier:
    """For pretrained backbones with no head yet.

    They are calibrated on generated tiles, so that every run has the same graph, and features outlive retraining.
    """
    if (graphs := model.derived_graphs(keep=True)) and int8 and model.dtype != "float32":
        examples = _generated(model.preprocessing.working_size)
        if quick := int8_graph(model.forward, graphs.embed, examples, keep=True):
            graphs = graphs._replace(embed=quick, precision="int8")
    return dataclasses.replace(model, graphs=graphs)


def with_solved_head(model: Classifier, dataset: Dataset, check: bool = True) -> Classifier | None:
    """Completes the graphs from `with_frozen_graphs`. None if they are int8, and that does not hold with this head."""
    if not model.graphs:
        return model
    graphs = model.graphs._replace(head=head_graph(model.forward, model.graphs.embed), source=model.digest)
    check &= graphs.precision == "int8"
    if check and not _agree(model, graphs, model.derived_graphs(keep=True) or graphs, dataset):
        return None
    return dataclasses.replace(model, graphs=graphs)


def _agree(model: Classifier, quick: Graphs, exact: Graphs, dataset: Dataset) -> bool:
    """A model is sure of its training tiles, so their restained copies and unlabelled tiles are the sterner test."""
    pool = dataset.rows("unlabelled")[: _CHECKING // 2]
    rows = np.append(dataset.classes_in_turn(_CALIBRATING + _CHECKING)[len(pool) - _CHECKING :], pool)
    tiles = _with_copies(dataset.store.take(rows))

    def probabilities(graphs: Graphs) -> np.ndarray:
        engine = onnx_engine(graphs)
        return engine.head(np.concatenate(list(ahead(engine.embed, in_batches(tiles, engine.batch_size)))))

    moved = np.abs(probabilities(quick) - probabilities(exact)).sum(1).mean() / 2
    log.debug("In int8, %.2f%% of the probability moves.", 100 * moved)
    if not moved <= MOST_DISAGREEMENT:
        log.warning("In int8, %.1f%% of the probability goes to other classes, so the model uses float32.", 100 * moved)
    return bool(moved <= MOST_DISAGREEMENT)


def _with_copies(tiles: np.ndarray) -> np.ndarray:
    """So that other labs' stains fit too."""
    return np.concatenate([tiles, [restained(tile, digest(tile), 1) for tile in tiles]])


def _generated(size: Size) -> np.ndarray:
    return _with_copies(np.stack([middle(np, tile.pixels(), size) for tile in synthetic.tiles()[::15]]))
