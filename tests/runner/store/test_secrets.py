import json
import re
import shlex

import pytest
from job_kit import detach, isolate, last, launch, reopen, script, until, until_printed

from inductop.analysis.verdict import judge
from inductop.runner.probe.inductop_probe.source import without_secrets
from inductop.runner.store.journal import Journal, new_folder
from inductop.runner.store.old_logs import log_to_show
from inductop.runner.store.requests import ask, is_answered
from inductop.runner.store.saved import SavedRun
from inductop.runner.store.secrets import masked

HF = "hf_" + "aB3" * 11
HEX = "0a1b2c3d" * 5


@pytest.mark.parametrize(
    "line",
    [
        "train.py --token <s3cret> --lr 3e-4",
        "train.py --proxy me:<s3cret>@proxy.example.org db=me:<pw>@localhost me:<pw>@db:5432 MODEL.TOKEN <aB3dE6gH9jK2>",
        "train.py --hub_token=<s3cret> --api-key <s3cret> --db-password '<two words>'",
        "train.py '--password=<two words>' --accessToken <s3cret> --client-secret <s3cret>",
        "env WANDB_API_KEY=<s3cret> AWS_SECRET_ACCESS_KEY=<a/b+c> PGPASSWORD=<x> HF_TOKEN_2=<s3cret> python",
        "train.py +logger.wandb.api_key=<s3cret> lr=3e-4",
        "srun --export=ALL,HF_TOKEN=<s3cret> python",
        "docker run -e OPENAI_API_KEY=<s3cret> --env=GITHUB_TOKEN=<s3cret> image",
        "bash -c 'HF_TOKEN=<s3cret> python train.py --api-key \"<two words>\" --tokenizer gpt2; echo done'",
        'train.py --config \'{"api_key": "<s3cret>", "eos_token": "end"}\'',
        "pip install -i https://me:<p@ss>@example.com/simple redis://:<s3cret>@example.com:6379",
        f"git clone https://<{HEX}>@example.com/repo",
        "wget 'https://example.com/data?part=1&token=<s3cret>&X-Amz-Signature=<s3cret>'",
        "curl -H 'Authorization: Bearer <s3cret.part>' -H 'X-Api-Key: <s3cret>' -u me:<s3cret> example.com",
        f"train.py <{HF}> --whatever=<{HF}> --key <{HEX}>",
        f"sh -c 'wandb login <{HEX}> && docker login -u me -p <s3cret>'",
        "sshpass -p <s3cret> ssh -p 22 node",
        "train.py --hftoken <s3cret> --pass <hunter2> --auth <me:pw> --secret-key-base <s3cret> --key <Ab3dEf6hIj>",
        "env KAGGLE_KEY=<s3cret> HF_TOKEN_READ=<s3cret> 'PASSWORD=<two words>' python",
        "lm_eval --model_args pretrained=gpt2,token=<s3cret>,dtype=bf16 token=<s3cret>,lr=3e-4",
        "train.py --private-key '<-----BEGIN KEY----- abc>' postgres://me:<a/b+c>@example.com/db",
        'bash -c \'train.py --token \\\n <s3cret> --password <two\\ words> "--api-key" "<s3cret>"\'',
        'python -c \'environ["HF_TOKEN"] = "<s3cret>"; run(["a", "--token", "<s3cret>"])\'',
        "sh -c 'echo <s3cret> | docker login --password-stdin; mysql -p<s3cret>; wandb login <s3cret>'",
    ],
)
def test_secrets_are_masked(line):
    """Each secret is between < and >."""
    command = shlex.split(line.replace("<", "").replace(">", ""))
    expected = shlex.split("***".join(part.rpartition(">")[2] for part in line.split("<")))
    assert masked(command) == expected == masked(expected)


@pytest.mark.parametrize(
    "line",
    [
        "docker run image:v1@sha256:0a1b train.py db:mysql@source -m tools.secrets list model.token cls",
        "train.py --max-tokens 512 --tokenizer gpt2 --eos-token '</s>' --pad_token=PAD lr=3e-4",
        "train.py --eos_token_id 2 --token-file ~/token --tokens_per_batch=4096 --placeholder_token sks",
        "train.py --text-key body --key loss --first-pass fast --use_auth_token True --token --verbose",
        "env TOKENIZERS_PARALLELISM=false PWD=/job CUDA_VISIBLE_DEVICES=0,1 python",
        "sh -c 'train.py --token $HF_TOKEN --keyword secret'",
        f"train.py --revision {HEX} --model hf_Bert --data s3://bucket/a@b git@example.com:repo http://node:8000/x@y",
        "pytest tests/test_token.py::test_password -k 'token and not secret' tests/a.py::TestToken::test_one",
        "python -c 'for token in tokens: print(token)'",
        "env SORT_KEY=loss GOOGLE_APPLICATION_CREDENTIALS=/keys/a.json train.py --hf-token-file t --drop-token 0.1",
        "train.py --sig 0.5 --pat 3 --pass 2 --api-key-env NAME --access-token-ttl 60 --user-key-column uid",
    ],
)
def test_ordinary_arguments_stay_visible(line):
    assert masked(shlex.split(line)) == shlex.split(line)


def test_a_secret_that_the_job_prints_is_masked_in_its_log_at_the_same_length(tmp_path):
    header = {"command": ["train", "--token", "correct-horse"], "started": 0, "probe": False}
    journal = Journal(new_folder(tmp_path), header)
    for piece in (b"token='correct-horse'\ncut: corr", b"ect-horse\n"):
        journal.write_output(piece)
    journal.close()
    assert journal.saved.log_path.read_text() == "token='*************'\ncut: *************\n"


def test_a_secret_in_an_exceptions_message_is_in_no_file_of_the_run(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    launch([*script("import sys; raise ValueError(sys.argv)"), "--token", "correct-horse"])
    saved = b"".join(path.read_bytes() for path in last().folder.rglob("*") if path.is_file())
    assert b'"death":["ValueError"' in saved and b"correct-horse" not in saved


def test_a_log_saved_by_the_first_release_is_shown_without_its_secrets_and_left_as_it_is(tmp_path):
    saved = SavedRun(tmp_path)
    header = {"format": 1, "folder": "/job", "started": 0, "cold": False, "probe": False}
    saved.header_path.write_text(json.dumps({**header, "command": ["train", "--token", "correct-horse"]}))
    saved.log_path.write_text("token='correct-horse'\n")
    assert log_to_show(saved).read_text() == "token='*************'\n"
    assert saved.log_path.read_text() == "token='correct-horse'\n"


NAN = """
    import sys
    print("arguments:", sys.argv[1:])
    for step in range(60):
        print(f"step {step} train_loss {'nan' if step >= 30 else 0.12345678} perplexity 3.5")
"""


@pytest.mark.parametrize(
    "line",
    [
        "METRIC_KEY=train_loss TEXT_KEY=sentence --pass backward --keys input_ids,labels --signature serving_default",
        "--token train_loss --password 12345678 --api-key perplexity --secret versions --password log_bytes",
    ],
)
def test_masking_changes_no_answer(monkeypatch, tmp_path, line):
    isolate(monkeypatch, tmp_path)
    printed = launch([*script(NAN), *line.split()]).stdout
    arguments, _, steps = last().log_path.read_text().partition("\n")
    assert steps == printed.partition("\n")[2]
    is_secret = "--token" in line
    assert [value in arguments for value in line.split()[1::2]] == [not is_secret] * (5 if is_secret else 4)
    run = reopen()
    assert (judge(run).status, run.faults, "python" in run.job.versions) == ("failed", 0, True)
    assert (run.job.command[2:] != line.split()) == is_secret


@pytest.mark.parametrize("secret", ["lm_loss_v2b", "loss/total@1", "Train Loss:"])
def test_a_secret_of_any_shape_stays_where_it_names_a_loss(tmp_path, secret):
    journal = Journal(new_folder(tmp_path), {"command": ["train", "--api-key", secret], "started": 0, "probe": False})
    journal.write_output(f"signing in with {secret} now\nstep 30 {secret} nan\n".encode())
    journal.close()
    assert journal.saved.log_path.read_text() == f"signing in with {'*' * len(secret)} now\nstep 30 {secret} nan\n"


def test_a_key_of_an_ordinary_kind_is_no_secret():
    command = ["env", "CACHE_KEY=resnet50v2", "LABEL_KEY=label2id_v3x", "train"]
    assert masked(command) == command


def test_a_well_known_token_is_masked_in_the_log_however_it_is_cut(tmp_path):
    text = f"disk-1234567890123456789012 hf_Bert token={HF} done\n".encode()
    for cut in range(1, len(text)):
        journal = Journal(new_folder(tmp_path), {"command": ["train"], "started": 0, "probe": False})
        journal.write_output(text[:cut])
        journal.write_output(text[cut:])
        journal.close()
        assert journal.saved.log_path.read_bytes() == text.replace(HF.encode(), b"*" * len(HF))


@pytest.mark.parametrize(
    "line",
    [
        f'download("m", token="«{HF}»")',
        f"login('«{HF}»')  # was «{HEX}»",
        f'wandb.init(key="«{HEX}»", project="demo")',
        'connect("db", password="«two words»", user="me")',
        'api_key: str = "«s3cret»"',
        'get(url, headers={"Authorization": f"«Bearer s3cret»", "Accept": "text/plain"})',
        'os.environ["HF_TOKEN"] = "«s3cret»"',
        'run(["train", "--token", "«s3cret»"])',
        'open_db("«postgres://me:s3cret@example.com/db»")',
        'system("train --password=«s3cret» --lr 1")',
        'torch.save(model.state_dict(), "checkpoints/step_1000.pt")  # it\'s slow',
        'tokenizer("hello world", eos_token="</s>")["input_ids"], batch["token"], batch["labels"]',
        'Qwen2VLForConditionalGeneration.from_pretrained("Qwen/Qwen2-VL-7B"); sort(key="train_loss")',
    ],
)
def test_a_source_line_loses_its_secrets_and_nothing_else(line):
    assert without_secrets(re.sub("[«»]", "", line)) == re.sub("«.*?»", "***", line)


def test_a_token_in_a_stacks_source_line_is_in_no_file_of_a_live_run(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    source = f"""
        import os, time
        def download(name, token):
            print("waiting")
            while not os.path.exists("go"): time.sleep(0.05)
        download("m", token="{HF}")
    """
    saved = detach(script(source))
    try:
        until_printed(saved, "waiting")
        request = ask(saved, "stacks")
        until(lambda: is_answered(reopen(saved).requests, request))
        files = b"".join(path.read_bytes() for path in saved.folder.rglob("*") if path.is_file())
    finally:
        (tmp_path / "go").touch()
    assert rb"download(\"m\", token=\"***\")" in files and HF.encode() not in files
