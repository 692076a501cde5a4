"""Separating the reference clips: mixed instantly, in simulated rooms, and in a real one."""

import time
from itertools import combinations, permutations
from pathlib import Path

import numpy as np
import pyroomacoustics as pra
import soundfile

import downslope

AUDIO = Path(__file__).parents[2] / "shared" / "data" / "audio"
PEERS = {"FastMNMF2": pra.bss.fastmnmf2, "ILRMA": pra.bss.ilrma, "AuxIVA": pra.bss.auxiva}
HEADINGS = ["SI-SDR gain, mean (least); seconds", "downslope", *PEERS]
RATE, FRAME, STEPS = 16_000, 4096, 50


def rooms():
    if not AUDIO.is_dir():
        print("The reference clips are not in ../shared/data/audio.")
        return
    clips = [soundfile.read(path)[0] for path in sorted(AUDIO.glob("*.wav"))]
    clips = [clip / clip.std() for clip in clips]
    rng = np.random.default_rng(0)
    groups = [*combinations(clips, 2), *combinations(clips, 3)]
    instant = [np.array(g)[:, None] * rng.uniform(0.2, 1, (len(g), len(g), 1)) for g in groups]
    yield _row(f"{len(instant)} instant mixes of two or three clips", instant, {})
    for title, seeds in {"used for tuning": range(8), "never used": range(1000, 1008)}.items():
        yield _row(f"8 simulated rooms, {title}", [_simulated(clips, s) for s in seeds], PEERS)
    paths = sorted(AUDIO.glob("room/sisec*image*.wav"))
    yield _row("The real SiSEC room", [np.array([soundfile.read(p)[0].T for p in paths])], PEERS)


def _simulated(clips, seed):
    """Sources x microphones x samples, with as many microphones as sources."""
    rng, count = np.random.default_rng(seed), 2 + seed % 2
    size = rng.uniform([4, 3.5, 2.5], [8, 6, 3.2])
    absorption, order = pra.inverse_sabine(rng.uniform(0.15, 0.4), size)
    room = pra.ShoeBox(size, fs=RATE, materials=pra.Material(absorption), max_order=order)
    middle = size * [0.5, 0.5, 0] + rng.uniform([-0.3, -0.3, 1], [0.3, 0.3, 1.5])
    spacing = rng.choice([0.04, 0.05, 0.08, 0.1, 0.2])
    if count > 2 and rng.random() < 0.5:
        turns = np.arange(count) * 2 * np.pi / count
        places = 0.6 * np.column_stack([np.cos(turns), np.sin(turns), 0 * turns])
    else:
        places = np.outer(np.arange(count) - (count - 1) / 2, [1, 0, 0])
    room.add_microphone_array((middle + spacing * places).T)
    while np.diff(angles := np.sort(rng.uniform(10, 170, count))).min() <= 30:
        pass
    for angle, clip in zip(np.radians(angles), rng.choice(len(clips), count, False), strict=True):
        towards = rng.uniform(0.8, 1.4) * np.array([np.cos(angle), np.sin(angle), 0])
        room.add_source(middle + towards + [0, 0, rng.uniform(0, 0.3)], signal=clips[clip])
    images = room.simulate(return_premix=True)[:, :, : len(clips[0])]
    images += rng.normal(0, 3e-4 * images.std(), images.shape)  # About what 16 bits would add.
    return images * (10 ** rng.uniform(-0.1, 0.1, count) / images[:, 0].std(axis=1))[:, None, None]


def _row(title, cases, peers):
    ways = [lambda mix: downslope.separate(mix, RATE).sources]
    ways += [lambda mix, peer=peer: _by_peer(peer, mix) for peer in peers.values()]
    cells, means = [], []
    for way in ways:
        gains, seconds = np.transpose([_measured(way, images) for images in cases])
        means.append(gains.mean())
        cells.append(f"{gains.mean():.1f} dB ({gains.min():.1f}); {seconds.mean():.2f}")
    print(f"| {title} | {' | '.join(cells)} |" + " |" * (len(PEERS) - len(peers)), flush=True)
    return means[0] > max(means[1:], default=40)


def _measured(way, images):
    mix = 0.03 * images.sum(axis=0).T
    start = time.perf_counter()
    tracks = way(mix)
    seconds = time.perf_counter() - start
    scores = np.array([[_si_sdr(track, image[0]) for track in tracks.T] for image in images])
    orders = permutations(range(tracks.shape[1]), len(images))
    best = max((scores[range(len(images)), order].mean() for order in orders), default=0)
    return best - np.mean([_si_sdr(mix[:, 0], image[0]) for image in images]), seconds


def _by_peer(peer, mix):
    np.random.seed(0)
    stft, window, hop = pra.transform.stft, pra.hann(FRAME), FRAME // 4
    spectra = peer(
        stft.analysis(np.pad(mix, [(0, FRAME), (0, 0)]), FRAME, hop, window), n_iter=STEPS
    )
    tracks = stft.synthesis(spectra, FRAME, hop, stft.compute_synthesis_window(window, hop))
    return tracks[FRAME - hop :][: len(mix)]


def _si_sdr(track, truth):
    wanted = truth * (track @ truth) / (truth @ truth)
    return 10 * np.log10(wanted @ wanted / np.square(track - wanted).sum())
