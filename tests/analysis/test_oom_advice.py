from log_kit import oom, read, traceback

from inductop.analysis.advice.oom import diagnose


def advice(path):
    run = read(traceback(oom(), path=path))
    return diagnose(run.ooms[0], run).advice


def test_a_full_card_under_vllm_gets_its_settings_since_it_has_no_batch_size():
    assert "gpu_memory_utilization" in advice("/lib/site-packages/vllm/worker.py")
    assert advice("/job/train.py") == "use a smaller batch or precision"


def test_an_old_message_shows_another_process_by_what_is_missing():
    def cause(reserved):
        figures = (
            f"24.00 GiB total capacity; {reserved - 1}.00 GiB already allocated; 150.00 MiB free; {reserved}.00 GiB"
        )
        message = f"CUDA out of memory. Tried to allocate 576.00 MiB (GPU 0; {figures} reserved in total by PyTorch)"
        run = read(traceback(f"RuntimeError: {message}"))
        return diagnose(run.ooms[0], run).cause

    assert (cause(4), cause(22)) == ("another process", "fragmentation")
