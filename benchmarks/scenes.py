"""Random scenes with known truth, for following points: clutter, glare, blur, rotation, collisions and exits.

`film(kind, seed, path)` writes a clip and returns its truth. The drawing shares no code with `origami.render`.
"""

from dataclasses import dataclass

import av
import numpy as np
from scipy import ndimage

WIDTH, HEIGHT = 320, 240
SUBSTEPS = 8


@dataclass
class Thing:
    """`paint(z)` gives the cover and colour at z = x + iy in its own frame. Its course has `SUBSTEPS` a frame."""

    paint: object
    radius: float
    place: np.ndarray
    angle: np.ndarray | float = 0.0
    followed: bool = True
    hides: bool = False


def soft(inside_px):
    return np.clip(inside_px + 0.5, 0, 1)


def ball(radius, colour):
    return lambda z: (soft(radius - abs(z)), np.broadcast_to(colour, (*z.shape, 3)))


def puck(radius, colour):
    def paint(z):
        dots = soft(radius / 5 - abs(abs(z.real) + 1j * z.imag - 0.65 * radius))[..., None]
        return soft(radius - abs(z)), colour * (1 - 0.8 * dots)

    return paint


def block(half_width, half_height, colour):
    def paint(z):
        shading = 0.85 + 0.15 * np.cos(3 * z.real / half_width + 1)
        return soft(half_width - abs(z.real)) * soft(half_height - abs(z.imag)), colour * shading[..., None]

    return paint


def texture(rng, shape, grain, low, high):
    field = ndimage.gaussian_filter(
        rng.normal(size=(*shape, 3)) + 2 * rng.normal(size=(*shape, 1)), (grain, grain, 0)
    )
    return np.clip((low + high) / 2 + field / field.std() * (high - low) / 4, 0, 255)


def speckled(rng, radius):
    pattern = texture(rng, (2 * radius + 9,) * 2, rng.uniform(1.2, 2.5), 30, 230)

    def paint(z):
        at = [z.imag + radius + 4, z.real + radius + 4]
        layers = [ndimage.map_coordinates(pattern[..., k], at, order=1) for k in range(3)]
        return soft(radius - abs(z)), np.stack(layers, axis=-1)

    return paint


def backdrop(rng, level, clutter):
    """A mottled wall around this brightness, with blots and scratches of any colour."""
    picture = (
        texture(rng, (HEIGHT, WIDTH), 12, level - 25, level + 25)
        + texture(rng, (HEIGHT, WIDTH), 1, 120, 136)
        - 128
    )
    z = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    for _ in range(clutter):
        at = (z - complex(rng.uniform(0, WIDTH), rng.uniform(0, HEIGHT))) * np.exp(1j * rng.uniform(0, np.pi))
        cover = soft(rng.uniform(3, 30) - abs(at.real)) * soft(rng.uniform(0.5, 9) - abs(at.imag))
        picture += cover[..., None] * (np.clip(level + rng.normal(0, 40, 3), 0, 255) - picture)
    return picture


def vivid(rng, level):
    """A colour that stands out from a wall of this brightness."""
    colours = [
        (220, 40, 40),
        (40, 170, 60),
        (40, 70, 220),
        (235, 200, 40),
        (235,) * 3 if level < 128 else (25,) * 3,
    ]
    return np.array(colours[rng.integers(5)], float)


def wandering(rng, t, speed):
    """A smooth course over most of the picture, at about `speed` pixels a frame."""
    rates, phases = rng.uniform(0.6, 1.2, 2) * speed / 100, rng.uniform(0, 7, 2)
    return 160 + 120j + 125 * np.sin(rates[0] * t + phases[0]) + 90j * np.sin(rates[1] * t + phases[1])


def clutter(rng, t, level):
    radius, colour = rng.uniform(4, 12), vivid(rng, level)
    paint = (
        block(radius, radius * rng.uniform(0.6, 1), colour) if rng.random() < 0.5 else ball(radius, colour)
    )
    return [Thing(paint, 1.5 * radius, wandering(rng, t, rng.uniform(2, 8)), rng.uniform(-0.1, 0.1) * t)]


def glare(rng, t, level):
    radius, way = rng.uniform(6, 11), np.exp(1j * rng.uniform(-0.5, 0.5))
    course = 160 + 120j + rng.uniform(-35, 35) * 1j + way * 130 * (2 * t / t[-1] - 1)
    return [Thing(puck(radius, vivid(rng, level)), radius, course, 0.1 * t)]


def blur(rng, t, level):
    """A dot on a disc that spins up until the dot is a streak, and another at the hub."""
    radius, rate, ink = rng.uniform(3, 6), rng.uniform(0.15, 0.45), np.array([40.0, 40, 50])
    angle = rng.uniform(0, 7) + rate * np.logaddexp(0, (t - 10) / 3) * 3
    hub = np.full(len(t), 160 + 120j)
    return [
        Thing(ball(100, np.array([205.0, 205, 225])), 100, hub, followed=False),
        Thing(ball(radius, ink), radius, hub + 80 * np.exp(1j * angle)),
        Thing(ball(radius, ink), radius, hub),
    ]


def rotation(rng, t, level):
    """Two places on a speckled plate that turns and drifts."""
    centre, angle = 160 + 120j + 30 * np.sin(t / 15), rng.uniform(0.02, 0.15) * (t - 5 * np.tanh(t / 5))
    places = (centre + away * np.exp(1j * (angle + rng.uniform(0, 7))) for away in (20, 45))
    return [
        Thing(speckled(rng, 65), 65, centre, angle, followed=False),
        *(Thing(None, 5, at) for at in places),
    ]


def collisions(rng, t, level):
    """Equal pucks that bounce off each other and the walls. One of them is not followed."""
    radius, colour = rng.uniform(7, 12), vivid(rng, level)
    place = np.array(
        [50 + 120j, 150 + 120j + rng.uniform(-1.5, 1.5) * radius * 1j, 230 + rng.uniform(60, 180) * 1j]
    )
    speed, course = np.array([rng.uniform(4, 14), 0, rng.uniform(-4, 0)], complex) / SUBSTEPS, []
    for now in t:
        course.append(place := place + speed * (now > 3))
        for one, other in (0, 1), (0, 2), (1, 2):
            normal = (gap := place[other] - place[one]) / abs(gap)
            push = max(0, ((speed[one] - speed[other]) / normal).real) * normal * (abs(gap) < 2 * radius)
            speed[[one, other]] += -push, push
        for part, side in (np.real, WIDTH), (np.imag, HEIGHT):
            part(speed)[
                (abs(part(place) - side / 2) > side / 2 - radius)
                & ((part(place) - side / 2) * part(speed) > 0)
            ] *= -1
    paint = puck(radius, colour)
    return [
        Thing(paint, radius, at, rng.uniform(-0.3, 0.3) * t, k < 2)
        for k, at in enumerate(np.transpose(course))
    ]


def exits(rng, t, level):
    """One ball leaves for good, one swings out and back, and a third of the same look stays near both."""
    radius, speed = rng.uniform(4, 9), rng.uniform(3, 9)
    paint = ball(radius, vivid(rng, level))
    return [
        Thing(paint, radius, 200 + 60j + speed * t),
        Thing(paint, radius, 270 + 180j - 80 * np.cos(speed * t / 60)),
        Thing(paint, radius, 270 + 120j + 25 * np.exp(1j * t / 9), followed=False),
    ]


def hiding(rng, t, level):
    """A few of a shaken grid of equal dots, while a bar passes in front."""
    radius, rate, stroke = rng.uniform(3, 6), rng.uniform(0.3, 1.4), rng.uniform(3, 12)
    paint, chosen = ball(radius, vivid(rng, level)), rng.permutation(12)[:4]
    dots = [
        Thing(
            paint,
            radius,
            90 + 75j + 45 * complex(k % 4, k // 4) + (1 + k / 30) * stroke * 1j * np.sin(rate * t),
            followed=k in chosen,
        )
        for k in range(12)
    ]
    bar = block(22, 130, np.full(3, 120.0))
    return [*dots, Thing(bar, 132, 10 + 120j + 300 * t / t[-1], followed=False, hides=True)]


def patterns(rng, t, level):
    """A ring, a quartered target, a two-tone ball or a speckled one, which spins across clutter."""
    radius, colour, choice = int(rng.integers(8, 14)), vivid(rng, level), rng.integers(4)
    darks = (
        lambda z: soft(radius / 2 - abs(z)),
        lambda z: soft(z.real * z.imag / (abs(z) + 0.1)),
        lambda z: soft(z.real),
    )

    def paint(z):
        return soft(radius - abs(z)), colour + darks[choice](z)[..., None] * (255 - colour.mean() - colour)

    course = wandering(rng, t, rng.uniform(2, 6))
    return [
        Thing(paint if choice < 3 else speckled(rng, radius), radius, course, rng.uniform(-0.25, 0.25) * t)
    ]


def bounces(rng, t, level):
    """A ball that is already a streak in the first frame, and bounces between floor and walls."""
    radius, across, period = rng.uniform(4, 8), rng.uniform(4, 14), rng.uniform(24, 50)
    height = 180 * (1 - (2 * ((t / period + rng.uniform(0, 0.3)) % 1) - 1) ** 2)
    course = 20 + abs((across * t + 280) % 560 - 280) + 1j * (220 - height)
    return [Thing(ball(radius, vivid(rng, level)), radius, course)]


def crossings(rng, t, level):
    """Two balls, of one colour or two, of which one passes in front of the other."""
    radius, colour, speed = rng.uniform(5, 9), vivid(rng, level), rng.uniform(1.5, 3)
    ways = np.exp(1j * (rng.uniform(-0.5, 0.5) + np.array([0, rng.uniform(1.2, 3.1)])))
    colours = colour, colour if rng.random() < 0.6 else vivid(rng, level)
    return [
        Thing(ball(radius, own), radius, 160 + 120j + speed * way * (t - 35) + rng.normal(0, 2))
        for own, way in zip(colours, ways, strict=True)
    ]


def shadows(rng, t, level):
    """A ball and a dot on a puck, which pass from a light table to a dark one as the lamp is switched."""
    radius, course = rng.uniform(5, 9), 40 + 70j + 3 * t
    turning = course + 100j + 0.65 * 18 * np.exp(0.12j * t)
    return [
        Thing(block(80, 120, np.full(3, 255 - level)), 145, np.full(len(t), 240 + 120j), followed=False),
        Thing(ball(radius, vivid(rng, level) if rng.random() < 0.5 else np.full(3, 128.0)), radius, course),
        Thing(puck(18, np.array([230.0, 200, 90])), 18, course + 100j, 0.12 * t, followed=False),
        Thing(None, 3.6, turning),
    ]


KINDS = {
    kind.__name__: kind
    for kind in (
        clutter,
        glare,
        blur,
        rotation,
        collisions,
        exits,
        hiding,
        patterns,
        bounces,
        crossings,
        shadows,
    )
}


def film(kind, seed, path, frames=80):
    """Write the clip. Returns (frames, points) true places as x + iy, whether each is in full view, and radii."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    level = rng.uniform(50, 90) if kind == "glare" or rng.random() < 0.5 else rng.uniform(160, 200)
    t = np.arange(frames * SUBSTEPS) / SUBSTEPS
    things = KINDS[kind](rng, t, level)
    wall = backdrop(rng, level, {"clutter": 70, "hiding": 0}.get(kind, 15)).astype(np.float32)
    z = np.arange(WIDTH) + 1j * np.arange(HEIGHT)[:, None]
    lamp = np.exp(-((abs(z - 160 - 120j) / 40) ** 2))[..., None].astype(np.float32) * (kind == "glare")
    shutter = np.arange(SUBSTEPS - 1 if kind in ("blur", "bounces") else 3)
    grain = rng.normal(0, 3, (HEIGHT + frames, WIDTH, 1)).astype(np.float32)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            "libx264", 30, options={"preset": "ultrafast", "crf": "24", "threads": "1"}
        )
        stream.codec_context.width, stream.codec_context.height = WIDTH, HEIGHT
        for frame in range(frames):
            picture = wall.copy()
            for thing in things:
                _draw(picture, z, thing, frame * SUBSTEPS + shutter)
            light = (1 + 0.08 * np.sin(2 * frame)) * (0.6 if kind == "shadows" and frame > 20 else 1)
            picture = picture * np.float32(light) + 200 * lamp
            picture = np.clip(picture + grain[rng.integers(frames) :][:HEIGHT], 0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        container.mux(stream.encode())
    middle = np.arange(frames) * SUBSTEPS + len(shutter) // 2
    truth = np.transpose([thing.place[middle] for thing in things if thing.followed])
    radii = np.array([thing.radius for thing in things if thing.followed])
    in_view = (abs(truth.real - WIDTH / 2) < WIDTH / 2 - radii) & (
        abs(truth.imag - HEIGHT / 2) < HEIGHT / 2 - radii
    )
    for bar in (thing for thing in things if thing.hides):
        in_view &= abs((truth - bar.place[middle, None]).real) > 23 + radii
    return truth, in_view, radii


def _draw(picture, z, thing, instants):
    """Average the thing over the instants at which the shutter is open."""
    places, angles = thing.place[instants], np.broadcast_to(thing.angle, thing.place.shape)[instants]
    if thing.radius > 50:
        places, angles = places[[len(places) // 2]], angles[[len(places) // 2]]
    rows, columns = (
        slice(max(0, int(part.min() - thing.radius - 1)), max(0, int(part.max() + thing.radius + 3)))
        for part in (places.imag, places.real)
    )
    if thing.paint and z[rows, columns].size:
        cover, colour = thing.paint(
            (z[rows, columns] - places[:, None, None]) * np.exp(-1j * angles)[:, None, None]
        )
        picture[rows, columns] += (cover[..., None] * (colour - picture[rows, columns])).mean(axis=0)
