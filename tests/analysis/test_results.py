"""What a run came to, and whether its log ends where the job meant it to."""

import pytest
from log_kit import read, traceback
from steps_kit import bar, bars, clock, epochs, loop, report

from inductop.analysis.steps.progress import progress_of
from inductop.views.steps.words import live_progress

HALF = loop("step {n}/120 loss {loss}")
SERVING = (
    "(Server pid=7) INFO 05-04 09:01:30 [loggers.py:248] Avg generation throughput: 6{n}.5 tokens/s, Running: 12 reqs"
)


@pytest.mark.parametrize(
    ("log", "results"),
    [
        ("Total: 4241, Correct: 2385, Accuracy: 56.24%\n", {"Accuracy": "56.24%"}),
        ("correct: 7/12\nmean speedup: 1.184x\nSaved to out/a.json\n", {"correct": "7/12", "mean speedup": "1.184x"}),
        ("{'eval_f1': 0.8812345678, 'epoch': 3.0}\n", {"eval_f1": "0.88123"}),
        ("2027-01-01 10:00:00,123 - INFO - chamfer distance = 0.0312\n", {"chamfer distance": "0.0312"}),
        ("[05/04 09:03:01] run INFO: paste: mIoU,mACC\n[05/04 09:03:01] run INFO: paste: 47.3,60.2\n", {"mIoU": "47.3", "mACC": "60.2"}),
        ("Class   Images   mAP50\n  all   150   0.842\n", {"mAP50": "0.842"}),
        ("┃ Test metric ┃ DataLoader 0 ┃\n┡━━━╇━━━┩\n│ test_acc │ 0.98 │\n└───┴───┘\n", {"test_acc": "0.98"}),
        ("|Tasks|n-shot|Metric|Value|\n|---|---:|---|---:|\n|arc|0|acc|0.57|\n", {"arc acc": "0.57"}),
        ("peak memory (GB):\n  card 0: 6.412\n", {"peak memory (GB): card 0": "6.412"}),
        ('{\n  "bleu": 27.31,\n  "n": 3003\n}\n', {"bleu": "27.31"}),
        ("9 of 12 kernels correct\nwrote 512 tokens (121.9 tok/s)\n", {"kernels correct": "9/12", "tok/s": "121.9"}),
        ("Accuracy on the 900 images: 54 %\n", {"Accuracy on the 900 images": "54 %"}),
        ("eager      12.41 ms\ncompiled    7.90 ms\n", {"eager": "12.41 ms", "compiled": "7.90 ms"}),
        ("Success rate: 44/100 => 44.0%, current seed: 100132\n", {"Success rate": "44/100"}),
        ("val loss 0.215 | hd95 3.25\n", {"val loss": "0.215", "hd95": "3.25"}),
        ("05/31 01:32:12 PM valid_acc 37.8\nforward: 12.41 ± 0.12 ms\ntime: 4.5 min\n", {"valid_acc": "37.8", "forward": "12.41 ms", "time": "4.5 min"}),
        ("max abs diff: 0.00098\ntriton: 0.412 ms, torch: 0.655 ms\n", {"max abs diff": "0.00098", "triton": "0.412 ms", "torch": "0.655 ms"}),
        ("Iteration 60: 812.4 img/sec per GPU\n", {"img/sec": "812.4"}),
        ("FID for model_b: 148.38\n", {"FID for model_b": "148.38"}),
        ("I gpu.cc:12] coreClock: 1.53\ndeviceMemoryBandwidth: 836.37GiB/s\nstart_time: 1767600000.5\n", {}),
        ("512x512: mine 544 TFLOP/s\n", {"512x512: mine": "544 TFLOP/s"}),
        ("top_p=0.9, mask_rate=0.15\nparameters: 2.98 M\nGPU memory: 79.2 GB\n", {}),
        ("memory: 3.5 GiB\nStarting training...\n", {}),
        (loop(SERVING), {"Avg generation throughput": "660.5 tokens/s"}),
        (loop("step {n} loss {loss} acc 0.5") + "Test accuracy 0.91\n", {"Test accuracy": "0.91"}),
        (loop("epoch {n} loss {loss} val_acc 0.{n}"), {"val_acc": "0.6"}),
        ("lr: 0.001, weight_decay=0.01, batch_size: 32\ntorch version: 2.5\nloading took 3.5s\n", {}),
        ("accuracy: 0.91\n" + "other output\n" * 99, {}),
        ("accuracy: 0.91\n" + HALF, {}),
    ],
)  # fmt: skip
def test_the_last_named_figures_are_the_result(log, results):
    assert {each["name"]: each["text"] for each in report(log)["results"]} == results


def test_an_epoch_that_has_only_a_heading_is_where_the_log_stops():
    log = epochs(2, lambda e: f"Epoch {e}/9\n" + loop("step {n}/60 loss {loss}")) + "Epoch 3/9\n"
    assert report(log)["headline"].startswith("the log stops at the start of epoch 3 of 9")


def test_a_heading_that_several_rounds_follow_is_not_their_epoch():
    assert report("Epoch 0\n" + (bars(60, "", "loss={loss}") + "\n") * 5)["steps"]["epoch"] is None


def test_whole_seconds_do_not_round_the_rate():
    log = "".join(bar(n, 280, "Epoch 1", "loss=0.1", rate=1.36) for n in range(236))
    assert report(log)["steps"]["seconds_per_step"] == pytest.approx(1 / 1.36, rel=0.05)


def test_a_bar_that_is_seldom_redrawn_keeps_the_time_of_its_unseen_steps():
    log = epochs(40, lambda e: "".join(bar(n, 24, f"Epoch {e}", "loss=0.1", rate=2.9) for n in (2, 8, 14, 20)) + "\n")
    assert report(log)["steps"]["seconds_per_step"] == pytest.approx(1 / 2.9, rel=0.05)


def test_a_line_that_is_said_again_closes_nothing():
    assert report("Testing done\nloading b\nTesting done\n")["closing_line"] is None


def test_a_dying_writer_of_metrics_is_not_the_cause():
    thread = traceback("OSError: handle is closed", "_bootstrap_inner", "/lib/python3.10/threading.py")
    writer = '  File "/lib/site-packages/tensorboardX/event_file_writer.py", line 9, in run\n    get()\nOSError'
    log = HALF + thread.replace("OSError", writer) + traceback("KeyError: 'lr'")
    assert report(log)["root_cause"]["chain"] == ["KeyError"]


def test_a_setting_named_epoch_is_not_the_epoch():
    log = "epoch: 15\n" + loop("step {n} loss {loss}") + "[epoch 0/15] average loss: 3.0\nstep 70 loss 2.0\n"
    assert report(log)["steps"]["epoch"] is None


def test_a_bar_that_starts_with_an_infinite_loss_has_no_warning():
    assert report(bar(0, 60, "", "loss=inf") + bars(60, "", "loss={loss}") + "\n")["warnings"] == []


def test_the_slowest_lines_of_a_long_log_do_not_speak_for_those_between_them():
    def line(epoch, step):
        seconds = 0.01 if step else 0.4 + epoch % 7 / 1000
        return f"Epoch: [{epoch}][{step}/400] Time {seconds:.3f} Data 0.0 Loss 2.5\n" + "other output\n" * 40

    log = "".join(line(epoch, step) for epoch in range(1500) for step in (0, 100, 200, 300, 399))
    assert report(log)["steps"]["seconds_per_step"] == pytest.approx(0.011, rel=0.15)


@pytest.mark.parametrize(
    "line",
    ["An error occurred: no column 'id'", "[ERROR] bad shard", "❌ Failed to open a.pt", "Export failed: no room"],
)
def test_a_log_that_ends_with_an_error_message_is_incomplete(line):
    found = report(f"{loop('step {n} loss {loss}')}{line}\n")
    assert found["status"] == "incomplete"
    assert "ends with an error" in found["headline"]
    assert report(f"{line}\n{loop('step {n} loss {loss}')}")["status"] == "no-failure-seen"


@pytest.mark.parametrize(
    "line", ["Error: 0.031", "Error on the test set: 3.1%", "Samples failed: 0", "Failed to read a.png, skipping"]
)
def test_a_score_or_a_skipped_item_is_no_last_error(line):
    assert report(f"{loop('step {n} loss {loss}')}{line}\n")["status"] == "no-failure-seen"


@pytest.mark.parametrize(
    "line", ["Num GPUs used = 1", "Saved best model (mAP = 61.39%)", "Validate: Loss 0.635 (1.221) Acc@1 75.00 (58.18)"]
)
def test_a_figure_that_is_not_the_runs_own_is_no_result(line):
    assert report(line + "\n")["results"] == []


def test_another_tests_loss_is_not_shown_beside_the_validation_loss():
    log = loop("Side Test (75%): Loss=0.03\nEpoch {n}/90: Train Loss={loss}, Val Loss=0.08")
    assert [result["name"] for result in report(log)["results"]] == ["Val Loss"]


def test_the_pause_between_experiments_is_no_stall():
    def experiment(e):
        return "".join(f"{clock(400 * e + 2 * n)} step {n} loss 2.5\n" for n in range(1, 41))

    steps = report(epochs(5, experiment))["steps"]
    assert (steps["seconds_per_step"], steps["stall"]) == (pytest.approx(2), None)


def test_a_few_slow_samples_at_odd_places_give_no_rate():
    slow = (7, 11, 25, 28, 46, 55)
    log = "".join(f"step {100 * n} Time {0.4 if n in slow else 0.01} Data 0.0 Loss 2.5\n" for n in range(1, 60))
    assert report(log)["steps"]["seconds_per_step"] is None


def test_slow_epochs_long_ago_do_not_set_a_bars_rate():
    def epoch(e):
        rate = 0.25 if e * e % 23 < 4 and e < 1400 else 3.0
        return "".join(bar(n, 24, f"Epoch {e}", f"loss={2 + e * n % 17 / 9:.3f}", rate) for n in (6, 12, 18, 24)) + "\n"

    assert report(epochs(1500, epoch))["steps"]["seconds_per_step"] == pytest.approx(1 / 3, rel=0.1)


def test_a_loss_that_is_seldom_printed_and_stays_nan_fails():
    assert report(loop("step {n} loss nan", (200, 400, 600)))["status"] == "failed"
    assert report(loop("step {n} loss nan", (2, 4, 6)))["status"] != "failed"


def test_an_evaluated_loss_is_not_the_trainings():
    log = loop("Epoch {n} trained with loss: {loss}\nEpoch {n} evaluated with loss: 9.5")
    assert report(log)["steps"]["loss"] == 2.5


def test_a_count_for_each_epoch_is_not_the_epoch():
    assert report("Num batches each epoch = 700\n" + bars(500, "Steps", "loss={loss}") + "\n")["steps"]["epoch"] is None


def test_a_sentence_is_no_tables_header():
    results = report("Files are verified\nTesting took  21.80 seconds\n")["results"]
    assert [result["name"] for result in results] == ["Testing took"]


def test_the_verdict_leads_with_scores():
    found = report("time: 3.5s\nlatency: 2.5 ms\nf1: 0.9\n")
    assert (found["status"], found["steps"]) == ("no-failure-seen", None)
    assert found["headline"] == "the log ends with f1 0.9 · latency 2.5 ms · time 3.5s"


def test_work_that_is_no_training_has_progress_but_no_steps():
    log = bars(500, "Generating")
    assert live_progress(progress_of(read(log))) == "60 of 500 · 2 it/s · 3m40s left"
    assert (report(log)["steps"], report(log)["status"]) == (None, "incomplete")


@pytest.mark.parametrize(
    "line",
    [
        "Training finished!",
        "10:00:00 - INFO - Finished training in 3 minutes",
        "Early stopping at epoch 7",
        "{'train_runtime': 9.1, 'epoch': 1.0}",
        "`Trainer.fit` stopped: `max_time` reached.",
        "[rank0]: Training complete.\n[rank1]: Training complete.",
        "=== Job ended at Mon May  4 09:00:00 UTC 2026 ===",
        "No improvement for 5 epochs, stopping.",
        "Training done, model saved to data/final.pt",
        "wandb: Find logs at: wandb/run-1/logs",
        "Epoch 00006: early stopping",
        "Early stopping at epoch 6/50",
        "Stopping early: val loss plateaued",
        "Patience exhausted. Restoring best weights.",
        "The loss has not improved in 3 epochs. Terminating training.",
        "Converged after 6 epochs",
        "Optimization Finished!",
        "Training finished, mean abs error 0.31",
        "Saved final model to out/final.pt",
        "Total time: 0:14:03",
        "2027-01-01 10:00:00 - LOGS - Training took 00:26:15.71",
        "End training....",
        "Finish Training",
        "All done.",
        "Done.",
        "INFO:     Finished server process [7]",
    ],
)
def test_a_closing_line_says_that_the_job_finished_but_passes_nothing_and_excuses_no_crash(line):
    found = report(f"{HALF}{line}\n")
    assert (found["status"], found["headline"][:31]) == ("no-failure-seen", "the job finished at step 60 of ")
    assert report(f"{HALF}{traceback('ValueError: bad')}{line}\n")["status"] == "failed"


@pytest.mark.parametrize(
    "log",
    [
        HALF,
        HALF + "Epoch 3 training finished\n",
        HALF + "Finished training epoch 3\n",
        HALF + "train done, starting validation\n",
        HALF + "Received SIGTERM, stopping.\n",
        HALF + "Evaluation complete.\n",
        HALF + "About 3 hours to finish training\n",
        HALF + "Eval run complete\n",
        HALF + "Patience exceeded, reducing the learning rate\n",
        HALF + "Training stopped by user\n",
        HALF + "Early stopping: 2/5\n",
        epochs(2, lambda e: loop(f"Epoch {e}/9 step {{n}}/200 loss 2.5", range(1, 201)) + "Training done\n"),
        epochs(3, lambda e: bars(60, f"Epoch {e}", "loss={loss}") + f"\nEpoch {e}/30, loss 2.6\n"),
        epochs(3, lambda e: bars(60, "", "loss={loss}") + f"\nEpoch {e}/30, loss 2.6\n"),
        HALF + "Saving the checkpoint...\nDone.\n",
        HALF + "EarlyStopping counter: 1 out of 7\n",
        HALF + "Training finished\n" + bars(500, "Testing"),
        "Training finished\n" + HALF,
        loop("step {n}/120 loss {loss}\nTraining time: 3.5 s"),
        loop("Epoch {n}/120 loss {loss}\nTest loss: 3.5"),
        epochs(2, lambda e: bars(60, f"Epoch {e}/3", "loss={loss}") + "\n"),
    ],
)
def test_a_log_that_stops_well_short_is_incomplete(log):
    found = report(log)
    assert (found["status"], found["headline"][:17], found["closing_line"]) == ("incomplete", "the log stops at ", None)


@pytest.mark.parametrize(
    "log",
    [
        loop("step {n}/64 loss {loss}"),
        loop("step {n}/100 loss {loss}", [0, 50]),
        loop("Epoch {n}/3 loss {loss}", range(3)),
        loop("step {n} loss {loss}"),
        HALF + "Test accuracy: 0.91\n",
        bars(500, "Loading") + "\n" + "serving\n" * 9,
    ],
    ids=["nearly there", "before its next line", "from zero", "no total", "tested", "gone on"],
)
def test_these_do_not_stop_short(log):
    assert report(log)["status"] == "no-failure-seen"


def test_a_little_cache_on_a_full_card_is_no_fragmentation():
    message = (
        "CUDA out of memory. Tried to allocate 90.00 MiB (GPU 0; 12.00 GiB total capacity; 11.00 GiB already "
        "allocated; 6.00 MiB free; 11.30 GiB reserved in total by PyTorch)"
    )
    assert "smaller batch" in report(traceback(f"torch.cuda.OutOfMemoryError: {message}"))["advice"]
