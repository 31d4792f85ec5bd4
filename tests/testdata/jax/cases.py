"""Programs for the StableHLO reader. Each case returns a function and its arguments."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.compute_on import compute_on
from jax.experimental.layout import Layout, with_layout_constraint
from jax.experimental.shard_alike import shard_alike
from jax.experimental.xla_metadata import set_xla_metadata
from jax.scipy import special
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

Case = tuple[Callable[..., Any], tuple[Any, ...]]
CASES: dict[str, Callable[[], Case]] = {}
MESH = jax.make_mesh((2, 4), ("dp", "tp"), axis_types=(AxisType.Auto,) * 2)
CUBE = jax.make_mesh((2, 2, 2), ("pp", "dp", "tp"), axis_types=(AxisType.Auto,) * 3)
random = np.random.default_rng(0)


def case(make: Callable[[], Case]) -> Callable[[], Case]:
    CASES[make.__name__] = make
    return make


def floats(*shape: int, spec: P | None = None, mesh: Any = MESH, dtype: Any = jnp.float32) -> Array:
    x = jnp.asarray(random.normal(size=shape) * 0.5, dtype)
    return x if spec is None else jax.device_put(x, NamedSharding(mesh, spec))


def ints(low: int, high: int, *shape: int, spec: P | None = None) -> Array:
    x = jnp.asarray(random.integers(low, high, shape), jnp.int32)
    return x if spec is None else jax.device_put(x, NamedSharding(MESH, spec))


def constrain(x: Array, *spec: Any, mesh: Any = MESH) -> Array:
    return lax.with_sharding_constraint(x, NamedSharding(mesh, P(*spec)))


def transformer(remat: bool, dtype: Any) -> Case:
    def layer(x: Array, w: dict[str, Array]) -> tuple[Array, None]:
        h = x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-5)
        q, k, v = jnp.einsum("bsd,dthe->tbshe", h, w["qkv"])
        x = x + jnp.einsum("bshe,hed->bsd", jax.nn.dot_product_attention(q, k, v, is_causal=True), w["out"])
        return constrain(x + jax.nn.gelu(x @ w["up"]) @ w["down"], "dp"), None

    def loss(w: dict[str, Any], ids: Array) -> Array:
        x, _ = lax.scan(jax.checkpoint(layer) if remat else layer, w["embed"][ids], w["layers"])
        logits = jax.nn.log_softmax((x @ w["embed"].T).astype(jnp.float32))
        return -jnp.take_along_axis(logits, jnp.roll(ids, -1, 1)[..., None], -1).mean()

    def step(w: dict[str, Any], ids: Array) -> Any:
        value, g = jax.value_and_grad(loss)(w, ids)
        return value, jax.tree.map(lambda p, g: p - 0.1 * g / (jnp.sqrt(g * g) + 1), w, g)

    f = partial(floats, dtype=dtype)
    layers = {
        "qkv": f(2, 8, 3, 4, 2, spec=P(None, "dp", None, "tp")),
        "out": f(2, 4, 2, 8, spec=P(None, "tp", None, "dp")),
        "up": f(2, 8, 12, spec=P(None, "dp", "tp")),
        "down": f(2, 12, 8, spec=P(None, "tp", "dp")),
    }
    return step, ({"embed": f(16, 8, spec=P("tp")), "layers": layers}, ints(0, 16, 4, 6, spec=P("dp")))


@case
def transformer_remat() -> Case:
    return transformer(True, jnp.float32)


@case
def transformer_bf16() -> Case:
    return transformer(False, jnp.bfloat16)


@case
def convolutions() -> Case:
    def loss(w: list[Array], x: Array) -> Array:
        conv = partial(lax.conv_general_dilated, dimension_numbers=("NHWC", "HWIO", "NHWC"))
        x = jax.nn.relu(conv(x, w[0], (1, 1), "SAME"))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
        x = conv(x, w[1], (1, 1), ((2, 1), (1, 2)), rhs_dilation=(2, 1), feature_group_count=4)
        x = lax.conv_transpose(x, w[2], (2, 2), "VALID")
        x = lax.reduce_window(x, 0.0, lax.add, (1, 2, 2, 1), (1, 2, 1, 1), "VALID")
        return jnp.tanh(x).mean()

    return jax.value_and_grad(loss, (0, 1)), (
        [floats(3, 3, 2, 4), floats(2, 2, 1, 4), floats(3, 2, 4, 2)],
        floats(2, 8, 7, 2, spec=P("dp", "tp")),
    )


@case
def windows() -> Case:
    def f(x: Array) -> Any:
        pooled = partial(
            lax.reduce_window,
            init_value=jnp.inf,
            computation=lax.min,
            window_dimensions=(2, 3),
            window_strides=(1, 2),
            padding="SAME",
        )
        return (
            lax.cummax(x, 1),
            lax.cumprod(x, 0, reverse=True),
            lax.cumsum(x, 1, reverse=True),
            lax.cumlogsumexp(x, 1),
            lax.reduce_window(x, 0.0, lax.add, (2, 11), (1, 3), ((1, 0), (-1, 4)), (2, 1), (1, 2)),
            lax.reduce_window(x, -jnp.inf, lax.max, (1, 21), (1, 1), "VALID"),
            jax.jvp(pooled, (x,), (x * x,))[1],
            jax.grad(lambda x: (pooled(x) * jnp.arange(11)).sum())(jnp.round(x)),
            lax.associative_scan(jnp.add, x, axis=1),
        )

    return f, (floats(4, 21, spec=P("dp")),)


@case
def experts() -> Case:
    def loss(w: Array, router: Array, x: Array) -> Array:
        gates, chosen = lax.top_k(jax.nn.softmax(x @ router), 2)
        order = jnp.argsort(chosen.ravel())
        sizes = jnp.bincount(chosen.ravel(), length=4)
        y = lax.ragged_dot(x[order // 2], w, sizes)
        y = jnp.zeros_like(y).at[order].set(y, unique_indices=True).reshape(-1, 2, 5)
        place = jnp.cumsum(jax.nn.one_hot(chosen[:, 0], 4), 0).max(1)
        return jnp.sum(jnp.where((place < 4)[:, None], (y * gates[..., None]).sum(1), 0) ** 2)

    return jax.value_and_grad(loss, (0, 1, 2)), (
        floats(4, 6, 5, spec=P("tp")),
        floats(6, 4),
        floats(12, 6, spec=P("dp")),
    )


@case
def sorting() -> Case:
    def f(x: Array, k: Array) -> Any:
        x = x.at[0, 1].set(jnp.nan).at[1, 2].set(-0.0).at[1, 3].set(0.0)
        return (
            jnp.sort(x, 0),
            jnp.argsort(x, descending=True),
            lax.sort((k, x, k * 2), num_keys=2),
            jnp.lexsort((k[0], k[1], k[2])),
            jnp.argmax(x, 1),
            jnp.argmin(k, 0),
            lax.approx_max_k(x[2:], 3),
            jnp.median(x[2:], 1),
            jnp.unique(k, size=5),
            jnp.searchsorted(jnp.sort(x[3]), x[2]),
        )

    return f, (floats(4, 8, spec=P("dp", "tp")), ints(0, 3, 4, 8))


@case
def indexing() -> Case:
    def f(x: Array, i: Array, j: Array, u: Array) -> Any:
        window = lax.ScatterDimensionNumbers((1, 2), (1,), (0, 2))
        starts, boxes = jnp.stack([i, j], 1), jnp.arange(7 * 2 * 3.0).reshape(7, 2, 3)
        return (
            x[i],
            x[i, :, j],
            x.at[i, j].get(mode="fill"),
            x.at[i, j].add(u),
            x.at[i, j].max(u),
            x.at[i, :, j].min(u[:, :4]),
            x.at[i, j].multiply(u),
            x.at[i, j].subtract(u),
            x.at[jnp.arange(7) - 1 + i[0], j].set(u, mode="drop"),
            x.at[i].apply(jnp.sin),
            lax.scatter_add(x, starts, boxes, window),
            (x > 0).at[i].max(True),
            lax.gather(x, starts, lax.GatherDimensionNumbers((0, 2), (1,), (0, 2)), (2, 1, 3), mode="clip"),
            jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, at), (2, 2)))(x, j[:6]),
            jax.vmap(lambda row, at: lax.dynamic_update_slice(row, u[:2, :3], (at, at)))(x, j[:6]),
            lax.dynamic_slice(x, (i[0], j[1], 9), (2, 3, 2)),
            lax.dynamic_update_slice(x, u[None, :2, :3], (i[1], 9, j[2])),
            lax.pad(x, 1.5, ((-1, 2, 1), (1, -3, 2), (0, 0, 0))),
            jnp.diag(x[0, :, :4]),
            x[::-2, 1:, ::3],
        )

    return f, (floats(6, 4, 5, spec=P("dp", "tp")), ints(-2, 8, 7), ints(-1, 6, 7), floats(7, 5))


@case
def special_functions() -> Case:
    def f(x: Array) -> Any:
        unit, big = jnp.tanh(x), jnp.abs(x) * 30 + 1
        return (
            [
                g(unit)
                for g in (
                    jnp.arcsin,
                    jnp.arccos,
                    jnp.arctan,
                    jnp.sinh,
                    jnp.cosh,
                    jnp.arcsinh,
                    jnp.arctanh,
                    jnp.cbrt,
                    special.erfc,
                    special.erfinv,
                )
            ],
            [g(big) for g in (jnp.arccosh, special.gammaln, special.digamma, special.i1e, special.i0e)],
            special.digamma(x * 9),
            special.gammaln(x * 9),
            special.i1e(x * 9),
            special.zeta(big, unit + 2),
            special.polygamma(jnp.array(2), big),
            (jnp.nextafter(x, 0.0) - x) * 1e7,
            lax.round(jnp.round(x * 8) / 2),
            lax.reduce_precision(x * 300, 4, 3),
            lax.reduce_precision(x / 9, 3, 0),
            lax.clz(lax.bitcast_convert_type(x, jnp.int16)),
            lax.population_count(lax.bitcast_convert_type(x, jnp.int32)),
            lax.bitcast_convert_type(lax.bitcast_convert_type(x, jnp.uint8)[..., ::-1], jnp.int32),
        )

    return f, (floats(4, 8, spec=P("dp", "tp")),)


@case
def reductions() -> Case:
    def f(x: Array, k: Array) -> Any:
        pair = lax.reduce((x, k), (-jnp.inf, 0), lambda a, b: (jnp.maximum(a[0], b[0]), a[1] + b[1]), (0, 2))
        return (
            pair,
            jnp.bitwise_xor.reduce(k, 2),
            lax.reduce(x, -jnp.inf, jnp.logaddexp, (1, 2)),
            jnp.all(k > 0, 1),
            jnp.prod(x, 0),
            jnp.var(x),
        )

    return f, (floats(2, 4, 7, spec=P("dp", "tp")), ints(0, 99, 2, 4, 7))


@case
def matrices() -> Case:
    def f(a: Array, b: Array) -> Any:
        positive = a @ a.mT + jnp.eye(4)
        u, s, vt = jnp.linalg.svd(b, full_matrices=False)
        w, v = jnp.linalg.eigh(positive)
        return (
            jnp.linalg.cholesky(positive),
            jnp.linalg.solve(a + jnp.eye(4), b),
            jnp.linalg.slogdet(a),
            jax.scipy.linalg.lu_factor(b),
            lax.linalg.triangular_solve(positive, b.mT, lower=True, transpose_a=True, unit_diagonal=True),
            s,
            (u * s[:, None]) @ vt,
            w,
            jnp.abs(v),
            jnp.linalg.svd(b, compute_uv=False),
            jnp.linalg.qr(b),
            jnp.linalg.qr(b, "complete"),
            jnp.linalg.qr(b.mT),
        )

    return f, (floats(2, 4, 4, spec=P("dp")), floats(2, 4, 3))


@case
def randomness() -> Case:
    def f(seed: Array, x: Array) -> Any:
        keys = jax.random.split(jax.random.key(seed), 4)
        dropped = jnp.where(jax.random.bernoulli(keys[0], 0.7, x.shape), x, 0)
        return (
            dropped,
            jax.random.normal(keys[1], x.shape),
            jax.random.categorical(keys[2], x),
            jax.random.permutation(keys[3], 8),
        )

    return f, (jnp.int32(7), floats(4, 8, spec=P("dp", "tp")))


@case
def bit_generators() -> Case:
    def f(key: Array) -> Any:
        key = key.astype(jnp.uint32).at[2].set(np.uint32(2**32 - 2)).at[3].set(np.uint32(2**32 - 1))
        shapes = [
            ((), jnp.uint32),
            ((3, 5), jnp.uint32),
            ((3, 4, 2), jnp.uint32),
            ((7,), jnp.uint16),
            ((2, 5), jnp.uint8),
        ]
        return [
            lax.rng_bit_generator(key, *shape, algorithm=algorithm)
            for shape in shapes
            for algorithm in lax.RandomAlgorithm
        ]

    return f, (ints(0, 1 << 30, 4),)


@case
def control_flow() -> Case:
    def f(x: Array, n: Array) -> Any:
        def cell(h: Array, row: Array) -> tuple[Array, Array]:
            h = lax.fori_loop(2, 5, lambda i, h: jnp.tanh(h + row * i), h)
            return h, lax.cond(h.sum() > 0, jnp.sin, jnp.cos, h)

        doubled = lax.while_loop(lambda v: jnp.abs(v).sum() < 500, lambda v: v * 2, x)
        branches = [lax.switch(n + i, [jnp.sin, jnp.exp, jnp.negative], x) for i in (-5, 0, 1, 9)]
        jax.debug.print("{}", n)
        filled = lax.fori_loop(0, 6, lambda i, y: y.at[i].set(y[i - 1] + x[i]), jnp.ones_like(x))
        return (
            lax.scan(cell, x[0], x, reverse=True),
            lax.scan(cell, x[0], x, unroll=2),
            doubled,
            branches,
            filled,
            lax.fori_loop(0, n, lambda i, v: v + i, x),
        )

    return f, (floats(6, 4, spec=P(None, "tp")), jnp.int32(1))


@case
def collectives() -> Case:
    def body(x: Array) -> Any:
        odd = [[0, 3], [2, 1]]
        results = [
            lax.psum(x, ("dp", "tp")),
            lax.pmax(x, "dp"),
            lax.pmin(x, "tp"),
            lax.all_gather(x, ("tp", "dp"), axis=1, tiled=True),
            lax.all_gather(x, "tp"),
            lax.psum_scatter(x, "tp", scatter_dimension=0, tiled=True),
            lax.all_to_all(x, "tp", 0, 1, tiled=True),
            lax.all_to_all(x, "dp", 1, 1),
            lax.ppermute(x, "tp", [(0, 1), (1, 3)]),
            lax.ppermute(x, ("dp", "tp"), [(i, (i + 3) % 8) for i in range(8)]),
            x + lax.axis_index("tp") + 10 * lax.axis_index(("tp", "dp")),
            lax.all_gather(x, "tp", axis_index_groups=odd),
            lax.psum(x, "tp", axis_index_groups=[[0, 1], [2, 3]]),
            lax.psum_scatter(x, "tp", axis_index_groups=odd, tiled=True),
            lax.all_to_all(x, "tp", 0, 1, axis_index_groups=odd, tiled=True),
            lax.cond(lax.axis_index("tp") == 1, jnp.sin, jnp.cos, x),
            lax.fori_loop(0, lax.axis_index("tp"), lambda _, v: v * 2, x),
        ]
        return [y.reshape(1, -1) for y in results]

    return jax.shard_map(body, mesh=MESH, in_specs=P("dp", "tp"), out_specs=P("dp", "tp"), check_vma=False), (
        floats(8, 8),
    )


@case
def ring() -> Case:
    @partial(jax.shard_map, mesh=MESH, in_specs=(P("tp"), P(None, "dp")), out_specs=P(None, "dp"), check_vma=False)
    def product(x: Array, w: Array) -> Array:
        def turn(carry: tuple[Array, Array], i: Array) -> tuple[tuple[Array, Array], None]:
            y, x = carry
            y = lax.dynamic_update_slice(y, x @ w, ((lax.axis_index("tp") + i) % 4 * 2, 0))
            return (y, lax.ppermute(x, "tp", [(j, (j - 1) % 4) for j in range(4)])), None

        return lax.scan(turn, (jnp.zeros((8, 3)), x), jnp.arange(4))[0][0]

    return jax.value_and_grad(lambda x, w: jnp.sin(product(x, w)).sum(), (0, 1)), (
        floats(8, 5, spec=P("tp")),
        floats(5, 6, spec=P(None, "dp")),
    )


@case
def pipeline() -> Case:
    @partial(jax.shard_map, mesh=CUBE, in_specs=(P("pp"), P("pp"), P()), out_specs=P(), axis_names={"pp"})
    def stages(up: Array, down: Array, xs: Array) -> Array:
        def tick(x: Array, fresh: Array) -> tuple[Array, Array]:
            y = jnp.tanh(jnp.where(lax.axis_index("pp") == 0, fresh, x) @ up[0]) @ down[0]
            return lax.ppermute(y, "pp", [(0, 1)]), y

        _, ys = lax.scan(tick, lax.pcast(jnp.zeros_like(xs[0]), "pp", to="varying"), xs)
        return lax.psum(jnp.where(lax.axis_index("pp") == 1, ys[1:], 0), "pp")

    f = partial(floats, mesh=CUBE)
    args = f(2, 6, 8, spec=P("pp", None, "tp")), f(2, 8, 6, spec=P("pp", "tp")), f(3, 4, 6, spec=P(None, "dp"))
    return jax.value_and_grad(lambda *args: jnp.square(stages(*args)).sum(), (0, 1)), args


@case
def nested_manual() -> Case:
    def inner(x: Array) -> Array:
        return lax.psum(x, "tp") + lax.axis_index("tp") + lax.all_gather(x, "dp")[1]

    def outer(x: Array, w: Array, i: Array) -> Any:
        y = jax.shard_map(inner, in_specs=P(None, "tp"), out_specs=P(None, "tp"), axis_names={"tp"})(
            lax.with_sharding_constraint(x, P(None, "tp"))
        )
        convolved = lax.conv(y[None, None], w[None, None], (1, 1), "SAME")[0, 0]
        looped = lax.while_loop(lambda v: jnp.abs(v).sum() < 900, lambda v: v * 2, y)
        branch = lax.cond(lax.psum(y.sum(), "dp") > 0, jnp.sin, jnp.cos, y)
        return (
            convolved,
            looped,
            branch,
            jnp.sort(y, 1),
            jnp.cumsum(y, 1),
            y.at[i].max(1.0)[i],
            jnp.pad(y, 1)[:, ::-1],
            lax.all_to_all(y, "dp", 1, 0, tiled=True),
        )

    return jax.shard_map(outer, mesh=MESH, in_specs=P("dp"), out_specs=P("dp"), axis_names={"dp"}), (
        floats(8, 8),
        floats(4, 3),
        ints(0, 4, 6),
    )


@case
def ragged() -> Case:
    """It is lowered for a TPU, which keeps the ragged product and QR as single ops."""

    def loss(x: Array, w: Array, sizes: Array) -> Array:
        return jnp.sin(lax.ragged_dot(jnp.linalg.qr(x)[0], w, sizes)).sum()

    return jax.value_and_grad(loss, (0, 1)), (floats(8, 3), floats(3, 3, 4), jnp.array([3, 0, 4]))


@case
def layouts() -> Case:
    def f(x: Array, w: Array) -> Any:
        y = constrain(x @ w, P.UNCONSTRAINED, "tp")
        return constrain(jnp.tanh(y), ("tp", "dp")), constrain(y.T, "tp", ("pp", "dp"), mesh=CUBE) + 1

    return f, (floats(8, 6, spec=P("dp")), floats(6, 4))


@case
def explicit() -> Case:
    mesh = jax.make_mesh((2, 4), ("dp", "tp"), axis_types=(AxisType.Explicit,) * 2)

    def f(x: Array, w: Array) -> Array:
        y = jnp.dot(x, w, out_sharding=NamedSharding(mesh, P("dp", unreduced={"tp"})))
        return jax.reshard(y + y, NamedSharding(mesh, P("dp", "tp")))

    return f, (floats(4, 8, spec=P("dp", "tp"), mesh=mesh), floats(8, 4, spec=P("tp"), mesh=mesh))


@case
def unreduced() -> Case:
    mesh = jax.make_mesh((2, 4), ("dp", "tp"), axis_types=(AxisType.Explicit,) * 2)
    on = partial(jax.shard_map, mesh=mesh)
    terms = P("dp", None, unreduced={"tp"})
    product = on(lambda x, w: lax.pcast(x @ w, "tp", to="unreduced"), out_specs=terms)
    gather = on(lambda w: lax.all_gather(w, "tp", tiled=True, to="reduced"), out_specs=P(None, None, reduced={"tp"}))

    def f(x: Array, w: Array) -> Any:
        pending = jnp.dot(x, w, out_sharding=NamedSharding(mesh, terms))
        return (
            on(lambda t: lax.psum(t, "tp"), out_specs=P("dp"))(pending),
            on(lambda t: lax.psum_scatter(t, "tp", scatter_dimension=1, tiled=True), out_specs=P("dp", "tp"))(pending),
            jax.reshard(on(lambda t: t + t, out_specs=terms)(product(x, w)), NamedSharding(mesh, P())),
            jax.grad(lambda v: jnp.sin(w @ gather(v)).sum())(w),
        )

    return f, (floats(4, 8, spec=P("dp", "tp"), mesh=mesh), floats(8, 8, spec=P("tp"), mesh=mesh))


@case
def explicit_scatter() -> Case:
    """With explicit axes, JAX puts sharding constraints even in the region of a scatter."""
    mesh = jax.make_mesh((2, 4), ("dp", "tp"), axis_types=(AxisType.Explicit,) * 2)

    def f(x: Array) -> Array:
        with jax.sharding.use_abstract_mesh(mesh.abstract_mesh):
            return jax.grad(lambda x: jnp.sin(lax.top_k(x, 2)[0]).sum())(x)

    return f, (floats(4, 8, spec=P("dp"), mesh=mesh),)


@case
def top_k() -> Case:
    def f(x: Array) -> Any:
        return lax.top_k(x, 8), lax.top_k(x, 3), lax.approx_max_k(x, 3), jnp.argpartition(x, 3)

    nan, inf = np.nan, np.inf
    x = np.array([[0.0, -0.0, nan, -nan, 1, -inf, inf, 0.0], [-0.0, 0.0, -0.0, 0.0, -1, -2, -nan, -3]], np.float32)
    return f, (jax.device_put(x, NamedSharding(MESH, P("dp", "tp"))),)


@case
def hints() -> Case:
    """Attributes that change no value."""

    def f(x: Array, y: Array) -> Any:
        with set_xla_metadata(layer="first", _scheduling_group_id=1):
            product = jnp.dot(x, x, precision="F32_F32_F32")
        scaled = lax.composite(lambda x, by: jnp.tanh(x) * by, name="mine.scaled", version=2)(x, by=3)
        return (
            shard_alike(product, y * 2),
            with_layout_constraint(scaled, Layout((1, 0))),
            compute_on("device_host")(jax.jit(jnp.sin))(x),
            lax.exp(x, accuracy=lax.AccuracyMode.HIGHEST),
        )

    return f, (floats(8, 8, spec=P("dp", "tp")), floats(8, 8))


@case
def differentiable() -> Case:
    """tlua takes the gradient of this one itself."""

    def blocks(x: Array) -> Array:
        shifted = lax.ppermute(x, "dp", [(0, 1), (1, 0)])
        return lax.psum(jnp.sin(x), "dp") * shifted + lax.all_gather(x, "dp")[0]

    def f(x: Array, w: Array) -> Array:
        at, unit = jnp.array([3, 1, 9, 1]), jnp.tanh(x)
        on = partial(jax.shard_map, mesh=MESH, in_specs=P("dp"), out_specs=P("dp"))
        terms = [
            lax.scan(jax.checkpoint(lambda h, row: (jnp.tanh(h @ w + row), h * 2)), x[0], x, reverse=True),
            lax.cond(x.sum() > 0, jnp.sin, jnp.cos, x),
            lax.reduce_window(x, -jnp.inf, lax.max, (2, 2), (1, 2), "SAME"),
            jnp.sort(x, 0),
            lax.top_k(x, 2)[0],
            jnp.cumprod(x, 1),
            x.at[at].max(w[:4]),
            x.at[at[:3]].set(w[:3]),
            x.at[at].add(w[:4]).at[at].get(mode="clip"),
            x.at[at[:2]].multiply(w[:2].at[0, 0].set(0), unique_indices=True),
            lax.conv(x[None, None], w[None, None, :2, :3], (1, 2), "SAME"),
            [
                g(unit / 2)
                for g in (
                    jnp.arcsin,
                    jnp.arccos,
                    jnp.arctan,
                    jnp.sinh,
                    jnp.cosh,
                    jnp.arcsinh,
                    jnp.arctanh,
                    special.erfc,
                    special.erfinv,
                )
            ],
            [
                g(unit + 3)
                for g in (
                    jnp.cbrt,
                    jnp.arccosh,
                    special.gammaln,
                    special.digamma,
                    partial(special.zeta, 2.0),
                    partial(lax.polygamma, 2.0),
                )
            ],
            on(blocks)(x),
            on(blocks, axis_names={"dp"})(x),
            constrain(x @ w, P.UNCONSTRAINED, "tp"),
            on(
                lambda x: lax.all_gather(x, "dp", tiled=True) + 0 * lax.axis_index("dp"), out_specs=P(), check_vma=False
            )(x),
        ]
        return sum(jnp.sin(y).sum() for y in jax.tree.leaves(terms))

    return f, (floats(4, 8, spec=P("dp", "tp")), floats(8, 8))
