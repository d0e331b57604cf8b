"""Small training logs, and what is read of them."""

from json_kit import report_object
from log_kit import read


def report(log):
    return report_object(read(log))


def reached(log):
    """The step, the total and the loss; or None."""
    steps = report(log)["steps"]
    return steps and (steps["step"], steps["total"], steps["loss"])


def clock(seconds):
    return f"{int(seconds // 3600) % 24:02}:{int(seconds // 60) % 60:02}:{seconds % 60:06.3f}"


def loop(line, steps=range(10, 70, 10), loss=lambda n: 4 - n / 40):
    """`line` for each step n, with its `loss`. By default the last is step 60, with a loss of 2.5."""
    return "".join(line.format(n=n, loss=loss(n), clock=clock(36_000 + n)) + "\n" for n in steps)


def bar(n, total, label="", postfix="", rate=2.0):
    """One redraw, as tqdm writes it."""
    label, postfix = f"{label}: " if label else "", f", {postfix}" if postfix else ""
    spent, left = (clock(count / rate)[:8].removeprefix("00:") for count in (n, total - n))
    picture = ("█" * (10 * n // total)).ljust(10)
    return f"\r{label}{100 * n // total:3}%|{picture}| {n}/{total} [{spent}<{left}, {rate:5.2f}it/s{postfix}]"


def bars(total, label="", postfix="", steps=range(10, 70, 10), loss=lambda n: 4 - n / 40):
    return "".join(bar(n, total, label.format(n=n, loss=loss(n)), postfix.format(loss=loss(n))) for n in steps)


def hugging_face(line):
    return "".join(f"{bar(n, 500)}\r{' ' * 40}\r{loop(line, [n])}{bar(n, 500)}" for n in range(10, 70, 10))


def epochs(count, each):
    return "".join(each(epoch) for epoch in range(1, count + 1))


VALIDATION_BAR = "\n" + bars(30, postfix="loss=9.9", steps=range(0, 31, 3)) + "\n"

# Each ends at step 60 with a loss of 2.5; and the total, where it prints one.
TRAININGS = {
    "print": (loop("step {n} loss {loss}"), None),
    "equals": (loop("global_step={n}, loss={loss}, lr=1e-4"), None),
    "sentence": (loop("Average loss at step {n}: {loss}"), None),
    "tensor": (loop("iter {n} loss tensor({loss}, device='cuda:0', grad_fn=<NllLossBackward0>)"), None),
    "numpy": (loop("{{'step': {n}, 'loss': np.float32({loss})}}"), None),
    "of": (loop("Step {n} of 500 - Loss: {loss} (3.1)"), 500),
    "average glued": (loop("Step {n} Loss {loss}(3.125)"), None),
    "json splits": (loop('{{"step": {n}, "loss": {loss}, "split": "train"}}\n{{"step": {n}, "loss": 9, "split": "val"}}'), None),
    "both on a line": (loop("step {n} | val: loss 9.0 acc 0.1 | train: loss {loss} acc 0.2"), None),
    "trainer": (hugging_face("{{'loss': {loss}, 'learning_rate': 1e-05, 'epoch': 0.{n}}}") + "\n{'train_runtime': 9.1, 'train_loss': 3.3, 'epoch': 0.6}\n", 500),
    "trainer, quoted": (hugging_face("{{'loss': '{loss}', 'grad_norm': '3.7', 'memory/max_active (GiB)': '2.98', 'epoch': '0.{n}'}}"), 500),
    "trainer, buffered": (bars(500) + "\n" + loop("{{'loss': {loss}, 'grad_norm': 1.0, 'epoch': 0.{n}}}"), 500),
    "trainer beside an engine": (hugging_face("[INFO] [logging.py:96:log_dist] [Rank 0] step={n}, skipped=0, lr=[1e-05]\n{{'loss': {loss}, 'epoch': 0.{n}}}"), 500),
    "lightning": (bars(500, "Epoch 0", "v_num=2, val_loss=9.0, train_loss_step={loss}, train_loss_epoch=3.3"), 500),
    "lightning, rich": (loop("Epoch 0/9 ━━━╸━━━━ {n}/500 0:00:10 • 0:01:00 9.80it/s v_num: 0.000 train_loss: {loss}"), 500),
    "keras 2": ("Epoch 1/3\n" + loop("\r {n}/500 [==>....] - ETA: 3s - loss: {loss} - accuracy: 0.8123\b\b\b"), 500),
    "keras 3": ("Epoch 1/3\n" + loop("\x1b[1m {n}/500\x1b[0m \x1b[32m━━━━\x1b[0m \x1b[1m3s\x1b[0m 2ms/step - accuracy: 0.8 - loss: {loss}"), 500),
    "nemo": (loop("Training epoch 0, iteration {n}/499 | lr: 1e-05 | global_batch_size: 8 | global_step: {n} | reduced_train_loss: {loss} | train_step_timing in s: 1.6 | val_loss: 9"), 499),
    "fairseq": (loop("2027-01-01 {clock} | INFO | train_inner | epoch 001:     {n} / 500 loss={loss}, nll_loss=9.1, ppl=55.2, num_updates={n}, gnorm=1.1, loss_scale=128") + "| INFO | valid | epoch 001 | valid on 'valid' subset | loss 9.1 | num_updates 60\n", 500),
    "nanogpt": ("step 0: train loss 4.2, val loss 4.3\n" + loop("iter {n}: loss {loss}, time 120.31ms, mfu 30.12%") + "step 50: train loss 3.0, val loss 9.0\n", None),
    "llm.c": (loop("step   {n}/500 | loss {loss} (+nanz)| norm 1.2 (+nanz)| lr 1.00e-04 | 300.20 ms | 40.2% bf16 MFU | 100000 tok/s") + "val loss 9.0\n", 500),
    "mmengine": (loop("01/01 {clock} - mmengine - INFO - Epoch(train)  [1][ {n}/500]  base_lr: 1.0e-04 lr: 1.0e-04  eta: 1:00:00  time: 0.3  data_time: 0.01  loss: {loss}  loss_cls: 9.0") + loop("Epoch(val)  [1][{n}/80]  loss: 9.0"), 500),
    "detectron2": (loop("[01/01 {clock} d2.utils.events]:  eta: 1 day, 11:14:26  iter: {n}  loss_cls: 9.0  total_loss: {loss}  time: 0.4  max_mem: 5000M"), None),
    "verl": (loop("(TaskRunner pid=77) step:{n} - actor/pg_loss:{loss} - actor/grad_norm:0.5 - timing_s/step:20.1 - critic/score/mean:0.4"), None),
    "torchtune": (bars(500, "1|{n}|Loss: {loss}"), 500),
    "composer": (loop("[batch={n}/500]:\n" + "\t Train time/sample: 64\n" * 12 + "\t Train loss/train/total: {loss}\n\t Train metrics/train/Perplexity: 9.0"), 500),
    "olmo": (loop("[2027-01-01 {clock}] INFO [olmo.train:816, rank=0] [step={n}/500,epoch=0]\n    train/CrossEntropyLoss={loss}\n    train/Perplexity=76,631"), 500),
    "diffusers": (bars(500, "Steps", "lr=0.0001, step_loss={loss}") + "\n" + bars(50, steps=range(51)), 500),
    "litgpt": (loop("Epoch 1 | iter {n}0 step {n} | loss train: {loss}, val: n/a | iter time: 100.2 ms"), None),
    "dit": (loop("[2027-01-01 {clock}] (step=00000{n}) Train Loss: {loss}, Train Steps/Sec: 1.86"), None),
    "mnist": (loop("Train Epoch: 1 [{n}/60000 (0%)]\tLoss: {loss}") + "Test set: Average loss: 9.0, Accuracy: 9364/10000 (94%)\n", 60000),
    "imagenet": (loop("Epoch: [0][  {n}/5005]\tTime  0.3 ( 0.4)\tData  0.0 ( 0.1)\tLoss {loss:.4e} (3.0e+00)\tAcc@1   1.2 (  1.0)") + loop("Test: [ {n}/196]\tTime  0.3 ( 0.4)\tLoss 9.0e+00 (9.0e+00)"), 5005),
    "word model": (loop("| epoch   1 |   {n}/ 2983 batches | lr 20.00 | ms/batch 15.31 | loss  {loss} | ppl  12.2") + "| end of epoch   1 | time: 50.1s | valid loss  9.00 | valid ppl 8103.1\n", 2983),
    "cifar": (loop("[1,    {n}] loss: {loss}"), None),
    "quick start": ("Epoch 1\n-------\n" + loop("loss: {loss}  [   {n}/60000]") + "Test Error: \n Accuracy: 40.1%, Avg loss: 9.0 \n", 60000),
    "two fractions": (loop("Epoch [1/5], Step [{n}/500], Loss: {loss}"), 500),
    "no total": (loop("\r{n}it [00:{n:02}, 1.00it/s, loss={loss}]", range(10, 60, 10)) + "\r60it [01:00, 1.00it/s, loss=2.5]", None),
    "lines under a bar": ("".join(f"{bar(n, 500)}\r{' ' * 40}\r{loop('step {n} loss {loss}', [n])}" for n in range(10, 70, 10)), 500),
    "unnamed validation bar": (epochs(2, lambda e: bars(60, f"Epoch {e}", "loss={loss}", range(0, 61, 2)) + VALIDATION_BAR), 60),
    "loss after each epoch": (epochs(3, lambda e: bars(60, f"Epoch {e}/5") + f"\nEpoch {e} finished with loss {4 - e / 2}\n"), 60),
    "epochs only": (loop("Epoch {n}/100 - loss: {loss} - val_loss: 9.0\nEpoch {n}: val_loss improved from 9.5 to 9.0"), 100),
    "checkpoints": (loop("step {n} loss {loss}") + "Saving checkpoint at step 70\nNew best loss 0.1 at step 80\n", None),
    "second stage": (loop("iter {n}/900 loss 7.0", range(0, 900, 10)) + loop("step {n}/500 loss {loss}"), 500),
    "resumed from earlier": (loop("step {n} loss 7.0", range(10, 120, 10)) + loop("step {n} loss {loss}", [50, 60]), None),
    "slashes": (loop("(epoch=0/step={n}) loss={loss}"), None),
    "after many figures": (loop("step:{n} - " + "".join(f"score{k}:0.5 - " for k in range(120)) + "loss:{loss}"), None),
    "glued": (loop("Step{n} loss {loss}"), None),
    "count with its total's name": (loop("{{'loss': {loss}, 'epoch': 0.{n}, 'global_step/max_steps': '{n}/500'}}"), 500),
    "tracker's summary": (hugging_face("{{'loss': {loss}, 'epoch': 0.{n}}}") + "\n" + bars(80) + "\nwandb: train/loss 2.5\nwandb: train_loss 3.3\n", 500),
    "dev set": (loop("step {n} loss {loss}\n[Dev] step {n} loss 9.0\nstep {n} cv_loss nan"), None),
    "dev as a device": (loop("dev=0 step {n} loss {loss}"), None),
    "folds": (loop("CV fold 1 step {n} loss {loss}"), None),
    "glued names": (loop("step {n} trainloss {loss} testloss 9.0"), None),
    "split named last": (loop("step={n} loss={loss} split=train\nstep={n} loss=9.0 split=val"), None),
    "split in brackets": (loop("step {n} loss {loss}\nstep {n} loss 9.0 (val)\nstep {n} loss 9.0 on the test set"), None),
    "results under a heading": (loop("step {n}/500\nloss = {loss}") + "*** Eval results ***\n  acc = 0.8\n  loss = 9.0\n", 500),
    "loop under a heading": (loop("Epoch 1 [{n}/500] loss {loss}") + "Validating...\n" + loop("Epoch 1 [{n}/80] loss 9.0", range(5, 81, 5)), 500),
    "same counter under a heading": (loop("step {n} loss {loss} lr 0.1") + "Evaluating...\n" + loop("step {n} loss 9.0", range(1, 20)), None),
    "longer unnamed validation": (epochs(2, lambda e: bars(60, f"Epoch {e}", "loss={loss}") + "\n" + bars(300, "", "loss=9.0", range(0, 301, 9)) + "\n"), 60),
    "keras, then evaluate": (epochs(2, lambda e: f"Epoch {e}/2\n60/60 - 3s - loss: {3.5 - e / 2} - val_loss: 9.0\n") + loop("{n}/313 - 1ms/step - loss: 9.0"), 60),
    "keras, fitted again": (epochs(3, lambda e: f"Epoch {e}/3\n30/30 - 3s - loss: 9.0\n") + "Epoch 1/2\n" + loop("{n}/500 - loss: {loss}"), 500),
    "inner bar": ("".join(bar(n, 10, "Rounds", "loss=3.3") + "\n" + bars(500, postfix="loss={loss}") + "\n" for n in range(4)), 500),
    "bar after a warm-up": (loop("step {n} loss 9.0", range(5)) + bars(500, postfix="loss={loss}"), 500),
    "saved metrics": (loop("loss = {loss}, step = {n}") + "Saving metrics of global step 70: global_step = 70, loss = 9.0\n", None),
    "rank as a fraction": (loop("(1/4) Epoch 1, batch {n}, loss {loss}"), None),
    "beside a global step": (loop("STEP: {n}/500 -- GLOBAL_STEP: 90{n}\n  > loss: {loss}"), 500),
    "one line an epoch": ("Epoch [1][60/70] loss: 3.0\nEpoch [2][60/70] loss: 2.5\n", 70),
    "plural": (loop("iterations:{n}, xent: {loss}"), None),
    "count first": (loop("Loss after {n} steps: {loss}"), None),
    "arrows": (loop("Step {n} -> Loss -> {loss}"), None),
    "wide punctuation": (loop("step\uff1a{n}\uff0closs\uff1a{loss}"), None),
    "generated text": (loop("step {n} loss {loss}") + "Sample: Step 1: the loss is 500 dollars.\n", None),
    "boxed": (loop("|  iterations  | {n}  |\n|  value_loss  | 9.0  |\n|  loss  | {loss}  |"), None),
    "table": ("epoch   train_loss  valid_loss  time\n" + loop("{n}   {loss}   9.0   00:12"), None),
    "ruled table": ("| Step | Training Loss | Validation Loss |\n|---|---|---|\n" + loop("| {n} | {loss} | 9.0 |"), None),
    "csv": ("step,loss,lr\n" + loop("{n},{loss},0.001") + "1,2,3.0,4.0\n", None),
    "table as a bar's label": ("  Epoch   GPU_mem   loss   Size\n" + bars(500, "  3/100   3.61G   {loss}   640"), 500),
    "one state of a bar": (bar(60, 500, "Epoch 1/3", "loss=2.5") + "Saving\n", 500),
    "last state of a bar": (loop("{{'loss': {loss}, 'epoch': 0.{n}}}") + bar(60, 500)[1:] + "\n", 500),
    "l for loss": (loop("[epoch: 1, iter: {n}] l_pix: {loss}"), None),
    "total in the settings": ("max_iters = 500\nwarmup_iters = 90\n" + loop("iter {n}: loss {loss}"), 500),
    "epochs in the settings": ("Namespace(lr=0.1, epochs=100, warmup_epochs=5)\n" + loop("Epoch {n} loss {loss}"), 100),
    "total worked out": ("Num Epochs = 3\nTotal optimization steps = 1,200\n" + loop("step {n} loss {loss}"), 1200),
    "total in a sentence": ("Starting training on cats for 500 steps...\n" + loop("step {n} loss {loss}"), 500),
    "total in thousands": ("".join(f"step {n} loss {4 - n / 40}\nProgress: {n / 1000}kit/2kit rate:1.4it/s\n" for n in range(10, 70, 10)), 2000),
    "bar past its total": (bars(40, "Epoch 1", "loss={loss}", range(10, 50, 10)) + "\rEpoch 1: 60it [00:30,  2.00it/s, loss=2.5]\n", None),
    "two limits": ("max_steps: 90000\nnum_epochs: 3\n" + loop("step {n} loss {loss}"), None),
    "past the setting": ("max_steps: 15\n" + loop("step {n} loss {loss}"), None),
    "after a bar through data": (bar(0, 9000) + bar(9000, 9000, rate=9000) + "\n" + loop("loss = {loss}", range(1, 61)), None),
    "one line": ("step 60/500 loss 2.5\n", 500),
    "no counter": (loop("loss: {loss}, grad_norm: 1.0", range(1, 61)), None),
    "counter of other work": (loop("sampling round {n} ready\npolicy_loss: {loss}"), None),
    "total in a bar's label": (loop("Train Epoch: 0 [{n}/500] Loss: {loss}: : {n}it [00:09,  2.50it/s]"), 500),
    "total on a second counter": (loop("steps: {n} loss: {loss}\n iteration {n}/500 | lm loss: {loss} | lr: 0.1"), 500),
    "ruled bar": ("Epoch  GPU_mem  loss  Boxes  Size\n" + loop("  all  150  0.8  0.7  0.5\n  1/6  4.1G  {loss}  9  512: 12% ━─── {n}/500 1.2s/it 1:12<8:48"), 500),
    "bar cut by the terminal": (bars(500, postfix="loss={loss}") + "\r 12%|█ | 60/500 [00:30<03:40,  2.00it/s, loss=2.\n", 500),
}  # fmt: skip

NOT_TRAININGS = {
    "test names": loop("tests/test_loss.py::test_step[step-{n}-loss{n}.5] PASSED"),
    "source lines": loop('  File "train.py", line {n}, in step\n    loss = 0.{n} * criterion(out, batch[{n}])'),
    "settings": "max_steps: 100\nwarmup_steps: 200\nsave_steps: 300\nloss_scale: 128\nbest_loss: inf\nepochs: 3\n",
    "one line": "Loaded checkpoint: step 5000, loss 2.5\n",
    "inference with a loss": loop("Infer: [{n}/64] loss: {loss}"),
    "bar of a prediction": "Starting training\n***** Running Prediction *****\n" + bars(500),
    "two losses": "loss: 2.5\nloss: 2.4\n",
    "docker": loop("Step {n}/90 : RUN pip install -r requirements.txt"),
    "download": loop("\rmodel.bin:  {n}%|██  | {n}.0M/100M [00:01<00:01, 97.0MB/s]"),
    "data": bars(500, "Loading train data") + "\n" + loop("\rtrain:  {n}%|█ | {n}/100 [00:01<00:01, 97.00 examples/s]"),
    "bare bar": bars(60) + "\nloss: 2.5\n",
    "evaluation": bars(500, "Evaluating", "loss={loss}") + "\n" + loop("Eval step {n} loss {loss}"),
    "sampling": loop("Denoising step {n}/100 sigma=0.{n}"),
    "decoding": loop("[2027-01-01 {clock}] Decode batch. #running-req: 1, #token: {n}, gen throughput (token/s): 55.1"),
    "server": loop('INFO:     10.0.0.1:{n} - "POST /v1/step/{n} HTTP/1.1" 200 OK'),
    "latencies": loop("step {n}/60 latency {loss} ms"),
    "batch sizes": loop("batch {n}: latency {loss} ms, 900 img/s"),
    "benchmark": loop("iter {n}: {loss} ms"),
    "ping": loop("round {n}/100: 5 packets sent, packet loss 0%"),
    "autotune": loop("  triton_mm_{n} 0.0{n} ms 99.0% BLOCK_M={n}, BATCH={n}, num_stages=2, step={n}x"),
    "build": loop("[{n}/100] nvcc -c fused_loss_{n}.cu -o step_{n}.o"),
    "compile times": loop("V0101 {clock} 7 torch/_inductor/compile_fx.py:9] [0/{n}] Step 3: torchinductor compiling FORWARDS graph {n}"),
    "graph code": loop("V0101 {clock} 7 graph.py:9] [0/0]         loss_{n}: f32[] = torch.ops.aten.div(step_{n}, {n})"),
}  # fmt: skip
