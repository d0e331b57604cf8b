import os
from types import SimpleNamespace

import pynvml
import pytest

from inductop.model.job import Gpu
from inductop.runner.jobs.gpu import GpuSampler, visible_gpus

GIB = 1 << 30
CARDS = [Gpu(f"GPU-{letter * 8}", index, "H100", 80 * GIB) for index, letter in enumerate("abc")]


@pytest.mark.parametrize(
    ("visible", "indices"),
    [(None, [0, 1, 2]), ("", []), ("-1", []), ("2, 0", [2, 0]), ("1,7,0", [1]), ("GPU-cc,GPU-aaaa", [2, 0])],
)
def test_cuda_visible_devices_filters_and_orders(visible, indices):
    assert [gpu.index for gpu in visible_gpus(CARDS, visible)] == indices


def test_among_unlike_cards_an_index_hides_none():
    cards = [Gpu("GPU-a", 0, "T400", 4 * GIB), Gpu("GPU-b", 1, "H100", 80 * GIB)]
    assert visible_gpus(cards, "0") == cards


def test_this_machine_has_gpus_or_a_reason():
    sampler = GpuSampler()
    sampler.sample()
    sampler.close()
    assert bool(sampler.gpus) != bool(sampler.unavailable)


@pytest.fixture
def driver(monkeypatch):
    """One card whose driver answers only what a test gives it: the other calls fail, as NVML's do."""

    def unsupported(*_):
        raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)

    def answer(**functions):
        for name, function in functions.items():
            monkeypatch.setattr(pynvml, f"nvmlDeviceGet{name}", function)

    monkeypatch.setattr(pynvml, "nvmlInit", lambda: None)
    monkeypatch.setattr(pynvml, "_nvmlGetFunctionPointer", unsupported)
    answer(Count=lambda: 1, HandleByIndex=lambda _: "card", UUID=lambda handle: handle)
    return answer


def memory(*_):
    return SimpleNamespace(used=9 * GIB, total=81 * GIB, reserved=GIB)


def test_unified_memory_is_unknown_and_not_zero(driver):
    driver(UtilizationRates=lambda _: SimpleNamespace(gpu=40))
    sampler = GpuSampler()
    sampler.sample({1})
    assert (sampler.gpus[0].total, sampler.gpus[0].samples[0][1:4]) == (None, (None, None, 40))


@pytest.mark.parametrize(
    ("listed", "own"),
    [({77: GIB, 1: 8 * GIB}, GIB), ({os.getpid(): GIB}, 0), ({2**30: GIB}, None), ({}, None), ({77: None}, None)],
    ids=["ours", "a stranger's", "the host's pids", "hidden", "no figure"],
)
def test_the_jobs_share_is_given_only_when_it_is_known(driver, listed, own):
    processes = [SimpleNamespace(pid=pid, usedGpuMemory=used) for pid, used in listed.items()]
    driver(MemoryInfo=memory, ComputeRunningProcesses=lambda _: processes)
    sampler = GpuSampler()
    sampler.sample({77})
    assert (sampler.gpus[0].total, sampler.gpus[0].samples[0][1:3]) == (80 * GIB, (9 * GIB, own))


def test_under_mig_the_slices_are_the_gpus(driver):
    driver(MigMode=lambda _: [1, 1], MaxMigDeviceCount=lambda _: 2, MigDeviceHandleByIndex=lambda _, n: f"MIG-{n}")
    assert [(gpu.uuid, gpu.card_uuid) for gpu in GpuSampler("MIG-1").gpus] == [("MIG-1", "card")]


@pytest.mark.parametrize(
    ("reasons", "throttles"),
    [
        (pynvml.nvmlClocksEventReasonGpuIdle, ()),
        (pynvml.nvmlClocksEventReasonSwPowerCap, ("power cap",)),
        (pynvml.nvmlClocksEventReasonHwSlowdown, ("hardware",)),
        (pynvml.nvmlClocksEventReasonHwSlowdown | pynvml.nvmlClocksEventReasonHwThermalSlowdown, ("thermal",)),
    ],
)
def test_a_sample_has_the_cards_power_heat_and_throttles(driver, reasons, throttles):
    driver(PowerUsage=lambda _: 540_400, Temperature=lambda *_: 61, CurrentClocksThrottleReasons=lambda _: reasons)
    sampler = GpuSampler()
    sampler.sample()
    assert sampler.gpus[0].samples[0][4:] == (540, None, 61, throttles)


@pytest.mark.parametrize("has_old_names", [True, False])
def test_the_calls_that_replace_those_which_nvml_drops_are_used(driver, monkeypatch, has_old_names):
    driver(TemperatureV=lambda *_: 61, CurrentClocksEventReasons=lambda _: pynvml.nvmlClocksEventReasonSwPowerCap)
    if not has_old_names:
        monkeypatch.delattr(pynvml, "nvmlDeviceGetTemperature")
        monkeypatch.delattr(pynvml, "nvmlDeviceGetCurrentClocksThrottleReasons")
    sampler = GpuSampler()
    sampler.sample()
    assert sampler.gpus[0].samples[0][6:] == (61, ("power cap",))
