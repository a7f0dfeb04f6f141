"""Random scenes with known answers: a set-up, a conversation, a background, and faults of equipment."""

from typing import NamedTuple

import numpy as np
import sounds
from rooms import POSE_METRES, RATE, Microphone, Room, heard, unit
from voices import Voice, coloured, conversation, level, wander

FRAMES = 224 * 2048  # 29 s
_UP = np.array([0, 0, 1.0])
_TWO_SET_UPS = {"each": 0.33, "pair": 0.55, "desk": 0.08, "no bleed": 0.04}
# Of more microphones, by the number of outputs. An array has more microphones than that, or as many.
_SET_UPS = {
    2: {"each": 0.1, "array": 0.9},
    3: {"each": 0.26, "array": 0.7, "desk": 0.02, "no bleed": 0.02},
    4: {"each": 0.7, "array": 0.26, "desk": 0.02, "no bleed": 0.02},
    6: {"each": 1.0},
}


class Scene(NamedTuple):
    images: np.ndarray  # (talkers, microphones, frames)
    rest: np.ndarray  # (microphones, frames): all that is no talker
    tone: np.ndarray  # (microphones, frames): the steady part of it
    hum: np.ndarray  # (microphones, frames): and offsets. The engine removes both
    places: np.ndarray  # (talkers, frames): metres along a talker's way
    own_microphones: bool  # so talker k belongs on output k
    order: np.ndarray  # (outputs,): the talker whom each should get, unless the filters have chosen otherwise

    def until(self, frames):
        return Scene(*(np.ascontiguousarray(part[..., :frames]) for part in self[:5]), *self[5:])


def draw(rng, speech, outputs, two_microphones):
    chances = _TWO_SET_UPS if two_microphones else _SET_UPS[outputs]
    set_up = rng.choice(list(chances), p=list(chances.values()))
    shared, own = set_up in ("pair", "array"), set_up in ("each", "no bleed")
    count = outputs if outputs == 2 or rng.random() < 0.7 else rng.integers(2, outputs)  # who ever speak
    speakers = rng.permutation(outputs)[:count]
    tracks = conversation(rng, [Voice(rng, speech) for _ in speakers], FRAMES)
    size = rng.uniform((3.2, 3, 2.3), (9, 8, 3.4))
    room = Room(rng, size, np.exp(rng.uniform(np.log(0.15), np.log(0.85))))
    microphones, heads = _shared(rng, size, outputs, set_up) if shared else _table(rng, size, outputs)
    images, places = np.zeros((outputs, len(microphones), FRAMES), np.float32), np.zeros((outputs, FRAMES), np.float32)
    sway = rng.choice([0, 1], p=[0.65, 0.35] if shared else [0.2, 0.8])
    for k, track in zip(speakers, tracks, strict=True):
        others = np.arange(len(microphones)) != k
        if set_up == "desk":
            gains = rng.uniform(0.1, 1, outputs) * rng.choice([-1, 1], outputs)
            if outputs > 2 or rng.random() < 0.5:
                gains[others] = gains[k] * rng.uniform(-0.85, 0.85, outputs - 1)
            images[k] = np.outer(gains, track)
        else:
            other_seat = _shared_seat(rng, size, microphones, heads) if shared else None
            moves = rng.random() < 0.34 / outputs
            images[k], places[k] = _talker(rng, room, microphones, heads[k], track, sway, moves, other_seat)
        images[k, others] *= set_up != "no bleed"
        images[k] *= 10 ** (rng.normal(0, 2) / 20) / (level(images[k, k]) if own else max(map(level, images[k])))
    if rng.random() < 0.25:
        images[rng.integers(outputs)] *= 10 ** (-rng.uniform(4, 17 if set_up == "each" else 12) / 20)
    tone, rest = _background(rng, room, microphones, speech, set_up)
    nearer = [np.argmin([np.linalg.norm(head - one.place) for one in microphones[:2]]) for head in heads]
    nearer = images.var(2).argmax(1) if set_up == "desk" else nearer
    scene = Scene(
        images, tone + rest, tone, _hum(rng, len(tone)), places, own or (outputs > 2 and not shared), np.arange(outputs)
    )
    _equipment(rng, scene)
    if not scene.own_microphones:
        scene.order[:] = _first_come(images, nearer)
    for k in sorted(set(range(outputs)) - set(speakers)):
        _misuse_channel(rng, scene, k)
    return scene


def _first_come(images, nearer):
    """Of two, the first to speak takes the nearer output. More take them in turn."""
    powers = np.square(images).reshape(*images.shape[:2], -1, 512).mean((1, 3))
    order = np.argsort([np.append(row > 0.01 * np.quantile(row, 0.97), True).argmax() for row in powers], stable=True)
    return order[::-1] if len(order) == 2 and nearer[order[0]] else order


def _misuse_channel(rng, scene, k):
    """A channel without a talker may be off, or a recorder's mix, through a compressor that hides what it is."""
    kind = rng.choice(["open", "off", "hiss", "mix"], p=[0.5, 0.25, 0.13, 0.12]) if scene.own_microphones else "open"
    gains = rng.uniform(0.3, 0.7, len(scene.rest)) * (np.arange(len(scene.rest)) != k) * (kind == "mix")
    if kind != "open":
        squeezed = sounds.compression(rng, gains @ scene.images.sum(0))
        for signal in scene.images, scene.rest, scene.tone, scene.hum:
            signal[..., k, :] = np.float32(gains) @ signal * squeezed
        hiss = rng.standard_normal(FRAMES) * 10 ** rng.uniform(-5.5, -3.5) * (kind == "hiss")
        scene.rest[k] += hiss
        scene.tone[k] += hiss


def _flat(angle):
    return np.array([np.cos(angle), np.sin(angle), 0])


def _table(rng, size, seats):
    centre, first = np.append(size[:2] * rng.uniform(0.42, 0.58, 2), 1.2), rng.uniform(0, 7)
    turns = np.cumsum(rng.uniform(0.7, 1.3, seats)) * 2 * np.pi / seats * rng.uniform(0.6, 0.9 if seats > 2 else 0.8)
    turns = rng.permutation(turns) if rng.random() < 0.3 else turns * rng.choice([-1, 1])
    radius, mouth = rng.uniform(0.3 + 0.05 * seats, 1.1), np.exp(rng.uniform(np.log(0.07), np.log(0.4)))
    pattern, microphones, heads = rng.choice([0, 0, 0.5, 0.5, 0.62]), [], []
    for angle in first + turns:
        heads.append(centre + radius * _flat(angle))
        way = unit(_flat(angle) * rng.uniform(0.2, 1) + _UP * rng.uniform(0, 1) + rng.normal(0, 0.15, 3))
        distance = min(mouth * rng.uniform(0.75, 1.3), 0.5 * radius)
        microphones.append(Microphone(heads[-1] - distance * way, way, (float(pattern), float(pattern))))
    return microphones, heads


def _shared(rng, size, talkers, set_up):
    centre, axis = np.append(size[:2] * rng.uniform(0.35, 0.65, 2), rng.uniform(0.8, 1.5)), rng.uniform(0, 7)
    kind = rng.choice(["close", "wide", "head", "crossed"], p=[0.62, 0.1, 0.18, 0.1])
    spacings = {"close": (0.03, 0.25), "wide": (0.25, 1.1), "head": (0.18, 0.26), "crossed": (0.005, 0.2)}
    spacing = np.exp(rng.uniform(*np.log(spacings[kind])))
    patterns = {"head": (0.1, rng.uniform(0.3, 0.47)), "crossed": (0.5, 0.5)}.get(kind, (0.0, rng.uniform(0, 0.1)))
    microphones = [
        Microphone(centre + side * spacing / 2 * _flat(axis), side * _flat(axis), patterns) for side in (-1, 1)
    ]
    if set_up == "array":
        count = max(talkers, rng.choice([3, 4, 5], p=[0.2, 0.7, 0.1]))
        if rng.random() < 0.3:  # on a line, or else on a circle or an arc
            ways = np.outer(np.linspace(-1, 1, count), _flat(axis))
        else:
            ways = np.array(
                [_flat(axis + turn) for turn in np.arange(count) * rng.choice([np.pi / 4, 2 * np.pi / count])]
            )
        radius = rng.uniform(0.03, 0.6 if kind == "wide" else 0.15)
        microphones = [Microphone(centre + radius * way, unit(way + 1e-3), patterns) for way in ways]
    heads = []
    for _ in range(talkers):
        heads.append(_shared_seat(rng, size, microphones, heads))
    return microphones, heads


def _shared_seat(rng, size, microphones, taken):
    """A place whose bearing differs from those `taken`."""
    centre, axis = np.mean([one.place for one in microphones], 0), unit(microphones[1].place - microphones[0].place)
    while True:
        way = _flat(rng.uniform(0, 7)) * np.exp(rng.uniform(np.log(0.45), np.log(2.6))) + _UP * rng.uniform(0, 0.4)
        head = np.clip(centre + way, 0.35, size - 0.35)
        turns = [unit(head - centre) - unit(other - centre) for other in taken]
        if len(microphones) == 2:
            apart = [abs(turn @ axis) for turn in turns]
        else:  # an array can also part people who sit behind each other
            apart = [
                np.linalg.norm(turn) / 2 + np.linalg.norm(head - other) / 5
                for turn, other in zip(turns, taken, strict=True)
            ]
        if all(one > rng.uniform(0.1, 0.5) for one in apart):
            return head


def _talker(rng, room, microphones, head, track, sway, moves, other_seat):
    """Their image, and how far along their way they are: a head sways and turns, leans back, or changes seat."""
    centre, beam = np.mean([one.place for one in microphones], 0), rng.choice([0, rng.uniform(0.15, 0.45)])
    ahead, time = unit(centre - head), np.arange(FRAMES) / RATE
    reach = sway * rng.uniform(0.2, 1.5 if other_seat is not None else 3.5)
    pose = np.clip(reach * wander(rng, FRAMES, rng.uniform(0.7, 4)), -2 * reach, 2 * reach)
    away = (time > rng.uniform(5, 22)) & (time < rng.choice([99, 99, rng.uniform(15, 28)]))
    if moves and other_seat is None:
        pose += _ramped(away) * rng.uniform(6, 17)
    pose -= pose.min()
    steps = np.arange(int(pose.max()) + 1 + bool(pose.max()))[:, None]
    places = head + POSE_METRES * (steps - min(2 * reach, 3)) * unit(rng.normal(0, 0.5, 3) - ahead)
    facings = unit(ahead + rng.normal(0, 0.3, 3) + steps * rng.normal(0, 0.08, 3))
    responses = room.responses(places, facings, microphones, beam)
    if not moves or other_seat is None:
        return heard(track, responses, pose), pose * POSE_METRES
    there = room.responses([other_seat], [unit(centre - other_seat)], microphones, beam)
    there *= (responses[0].var() / there.var()) ** rng.uniform(0.25, 0.5)
    return heard(track * ~away, responses, pose) + heard(track * away, there, 0 * pose), pose * POSE_METRES + away


def _ramped(switch):
    """From 0 to 1 and back, in a second each way."""
    sums = np.cumsum(switch)
    return (sums - np.pad(sums, (RATE, 0))[: len(sums)]) / RATE


def _hum(rng, count):
    wave = np.cos(2 * np.pi * rng.choice([0, 50, 60]) * np.arange(FRAMES) / RATE)
    return np.float32(np.outer(rng.normal(0, 0.04 * 10 ** rng.uniform(-1.5, 0.4), count) * (rng.random() < 0.08), wave))


def _background(rng, room, microphones, speech, set_up):
    def from_afar(sound, lowest_db, highest_db):
        corner = np.where(rng.random(3) < 0.5, 0.3, room.size - 0.3) + rng.normal(0, 0.08, 3)
        place = np.where(rng.random(3) < 0.25, room.size * rng.uniform(0.2, 0.8, 3), corner)
        image = heard(sound, room.responses([place], [_UP], microphones, 0.0), np.zeros(FRAMES))
        return image / max(map(level, image)) * loud(lowest_db, highest_db)

    def loud(lowest_db, highest_db):
        return 10 ** (rng.uniform(lowest_db, highest_db) / 20)

    def chance(share):
        return rng.random() < share

    count = len(microphones)
    tone = sounds.noise(rng, (count, FRAMES), rng.uniform(-5, 0)) + rng.uniform(0, 1) * sounds.noise(rng, FRAMES, -5)
    tone = tone * (loud(-28, -16) if chance(0.12) else loud(-60, -30)) / tone.std()
    if chance(0.3):  # one microphone is quieter in itself, so the floors do not tell the gains
        tone[rng.integers(count)] *= loud(-30, -3)
    if set_up == "desk" and chance(0.7):  # no room at all
        return np.float32(0.03 * tone), np.zeros((count, FRAMES), np.float32)
    rest = np.zeros((count, FRAMES), np.float32)
    if chance(0.16):
        tone += from_afar(sounds.noise(rng, FRAMES, rng.uniform(-6, -1)), -32, -13)
    if chance(0.1):
        tone[rng.integers(count)] += sounds.rumble(rng, FRAMES) * loud(-28, 2)
    if chance(0.11):
        rest += from_afar(sounds.music(rng, FRAMES), -32, -14)
    if chance(0.11):
        rest += from_afar(conversation(rng, [Voice(rng, speech)] * 2, FRAMES).sum(0), -32, -19)
    if chance(0.12):
        rest += from_afar(sounds.knocks(rng, FRAMES), -15, 8)
    return tone.astype(np.float32), rest


def _equipment(rng, scene):
    """Changes the scene in place."""
    time, signals = np.arange(FRAMES) / RATE, (scene.images, scene.rest, scene.tone)
    count = len(scene.rest)

    def chance(share):
        return rng.random() < share

    def scale(gains):
        for signal in signals:
            signal *= np.float32(gains)

    def stretch(longest):
        start = rng.choice([0, rng.uniform(0, 22)])
        return (time >= start) & (time < start + rng.uniform(1, longest))

    if chance(0.1):  # the same sound on both channels
        jingle = sounds.music(rng, FRAMES) if chance(0.7) else np.sin(2 * np.pi * rng.choice([440, 1000]) * time) * 1.4
        during = stretch(13)
        scale(~during if chance(0.7) else 1)
        hiss = rng.standard_normal((count, FRAMES)) * 10 ** rng.uniform(-4.5, -2)
        balance = 10 ** rng.normal(0, 0.02 * chance(0.3), (count, 1))
        scene.rest[:] += (jingle * balance * 10 ** rng.uniform(-0.6, 0.5) + hiss) * during
    if chance(0.04):  # microphones of different makes
        seed = rng.integers(1 << 30)
        for signal in signals:
            signal[..., 1, :] = coloured(np.random.default_rng(seed), signal[..., 1, :], 4)
    if chance(0.05):
        m, lag = rng.integers(count), rng.integers(4, 16 if scene.own_microphones else 36)
        for signal in signals:
            signal[..., m, :] = np.roll(signal[..., m, :], lag, -1)
    if chance(0.12 if scene.own_microphones else 0.02):
        scale([sounds.compression(rng, track) for track in scene.images.sum(0) + scene.rest])
    if chance(0.09):
        turned = (time - rng.uniform(5, 22)) / rng.uniform(0.01, 1)
        decibels = turned.clip(0, 1) * rng.choice([-1, 1]) * rng.uniform(3, 21)
        scale(10 ** (np.outer((np.arange(count) == rng.integers(count)) | chance(0.25), decibels / 20)))
    if count > 2 and chance(0.1):
        scale(~np.outer(np.arange(count) == rng.integers(count), stretch(12)))
    if count == 2 and chance(0.07):  # with one signal there is nothing to take away, so it all counts as the rest
        during, m = stretch(8), rng.integers(2)
        mixture = scene.images.sum(0) + scene.rest
        mixture[m] = rng.choice([mixture[1 - m], 0 * time, 10 ** rng.uniform(-4, -2) * rng.standard_normal(FRAMES)])
        scale(~during)
        scene.rest[:] += mixture * during * chance(0.85)
    decibels = rng.normal(0, 2.5 if scene.own_microphones else 1, count)
    decibels[rng.integers(count)] += rng.choice([-1, 1]) * rng.uniform(6, 24) * chance(0.25)
    signs = np.where(rng.random(count) < 0.04, -1, 1)
    scale((0.04 * signs * 10 ** ((decibels - decibels.mean()) / 20))[:, None])
