"""What a training step sees of each tile: crops, flips and other changes, all made on the device."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
from jax import Array

from jaxkd.images import resample
from jaxkd.images.resize import Size, filter_matrix
from jaxkd.images.restaining import NORMALS, UNIFORMS, restain


@dataclasses.dataclass(frozen=True)
class Views:
    """The config's `views` section. Both views are float32 RGB from 0 to 255."""

    flips: bool
    quarter_turns: bool
    window: float
    rotation: float
    zoom: float
    intensity: float
    restaining: float
    local_count: int
    local_size: int
    local_min: float
    local_max: float

    def whole(self, key: Array, tiles: Array, size: Size) -> Array:
        """(batch, height, width, 3): each whole tile, or a window from anywhere in it."""
        if self.window < 1:
            tiles = jax.vmap(self._window)(jax.random.split(jax.random.fold_in(key, 2**31), len(tiles)), tiles)
        return jax.vmap(self._vary)(jax.random.split(key, len(tiles)), resample.resize(tiles, size))

    def window_in(self, size: Size) -> Size:
        """The size of a window, where the whole tile has `size`."""
        return max(1, round(self.window * size[0])), max(1, round(self.window * size[1]))

    def local(self, key: Array, tiles: Array) -> Array:
        """(crops, batch, height, width, 3): small squares from anywhere in each tile."""
        keys = jax.random.split(key, (self.local_count, len(tiles)))
        crop = functools.partial(self._crop, (self.local_size, self.local_size))
        return jax.vmap(jax.vmap(crop), in_axes=(0, None))(keys, tiles)

    def enlarged(self, key: Array, tiles: Array, size: Size) -> Array:
        """(batch, height, width, 3): one such crop of each tile, in the shape of a whole view."""
        return jax.vmap(functools.partial(self._crop, size))(jax.random.split(key, len(tiles)), tiles)

    def _window(self, key: Array, tile: Array) -> Array:
        """On whole pixels, so that it is as sharp as the tiles to be predicted."""
        place_key, turn_key = jax.random.split(key)
        height, width = self.window_in((tile.shape[0], tile.shape[1]))

        def cut(*size: int) -> Array:
            top, left = jax.random.randint(place_key, (2,), 0, jnp.array(tile.shape[:2]) - jnp.array(size) + 1)
            return jax.lax.dynamic_slice(tile, (top, left, 0), (*size, 3))

        if self.quarter_turns and max(height, width) <= min(tile.shape[:2]):  # an oblong one can turn, if it fits
            return jnp.where(jax.random.bernoulli(turn_key), cut(width, height).swapaxes(0, 1), cut(height, width))
        return cut(height, width)

    def _crop(self, size: Size, key: Array, tile: Array) -> Array:
        place_key, vary_key = jax.random.split(key)
        share, down, across = jax.random.uniform(place_key, (3,))
        height, width, _ = tile.shape
        side = (self.local_min + share * (self.local_max - self.local_min)) * min(height, width)
        tall, wide = (side * (each / min(size)) for each in size)
        rows = filter_matrix(jnp, height, size[0], down * (height - tall), tall)
        columns = filter_matrix(jnp, width, size[1], across * (width - wide), wide)
        return self._vary(vary_key, resample.apply(tile, rows, columns))

    def _vary(self, key: Array, image: Array) -> Array:
        flip_rows, flip_columns, transpose, warp, angle, zoom, shift = jax.random.uniform(key, (7,), minval=-1)
        if self.flips or self.quarter_turns:
            image = jnp.where(flip_rows > 0, image[::-1], image)
            image = jnp.where(flip_columns > 0, image[:, ::-1], image)
        if self.quarter_turns and image.shape[0] == image.shape[1]:
            image = jnp.where(transpose > 0, image.swapaxes(0, 1), image)
        if self.rotation or self.zoom:
            # Interpolation blurs, and tiles to be predicted are sharp, so half of the views stay as they are.
            warped = turn_and_zoom(image, jnp.radians(angle * self.rotation), 1 + zoom * self.zoom)
            image = jnp.where(warp > 0, warped, image)
        if self.restaining:
            normal_key, uniform_key = jax.random.split(jax.random.fold_in(key, 1))
            normal, uniform = (
                jax.random.normal(normal_key, (NORMALS,)),
                jax.random.uniform(uniform_key, (UNIFORMS + 1,)),
            )
            image = jnp.where(uniform[-1] < self.restaining, restain(jnp, image, normal, 2 * uniform - 1), image)
        if self.intensity:
            image = jnp.clip(image + 255 * self.intensity * shift, 0, 255)
        return image


def turn_and_zoom(image: Array, angle: Array, zoom: Array) -> Array:
    """About the centre, anticlockwise. The corners are filled by mirroring, so that they still hold tissue."""
    height, width, _ = image.shape
    down, across = jnp.arange(height)[:, None] - (height - 1) / 2, jnp.arange(width) - (width - 1) / 2
    cos, sin = jnp.cos(angle) / zoom, jnp.sin(angle) / zoom
    source = [cos * down + sin * across + (height - 1) / 2, cos * across - sin * down + (width - 1) / 2]

    def sample(channel: Array) -> Array:
        return jax.scipy.ndimage.map_coordinates(channel, source, order=1, mode="mirror")

    return jax.vmap(sample, in_axes=2, out_axes=2)(image)
