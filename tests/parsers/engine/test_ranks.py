import pytest
from log_kit import prefixed, read, read_files, table, traceback


@pytest.mark.parametrize(
    "tag",
    [
        "[rank%d]:",
        "[default%d]:",
        "[1,%d]<stdout>:",
        "[2027-01-01 10:00:00 TP%d] ",
        "%2d: ",
        "(VllmWorker rank=%d pid=7) ",
        "[1,mpirank:%d,algo-1]<stdout>:",
        "[%d] ",
        "trainer-1  | %2d: ",
        "[2027-01-01T10:00:00.000Z] %d: ",
        "(Worker pid=4127) %d: ",
    ],
)
def test_ranks_are_found_on_lines_that_say_nothing_else(tag):
    run = read("".join(f"{tag % rank}step {step}\n" for step in range(5) for rank in (0, 1, 12)))
    assert {rank: output.place.line for rank, output in run.ranks.items()} == {0: 13, 1: 14, 12: 15}
    assert run.ranks[12].text.endswith("step 4")


def test_a_numbered_list_is_no_set_of_ranks():
    assert read("classes:\n0: cat\n1: dog\n2: bird\n" + "0: 640x480 1 person\n" * 9).ranks == {}


def test_torchs_rank_wins_over_a_label_that_counts_within_one_node():
    run = read(
        "[default0]:[rank8]:W0304 10:11:12.345000 1 a.py:1] hello\n[default0]:[rank8]:"
        + table(("mm", 0.01)).partition("\n")[0]
        + "\n"
        + prefixed("[default0]:", table(("mm", 0.01)))
    )
    assert (list(run.ranks), [found.place.rank for found in run.tables]) == ([8], [8, 8])


def test_a_thousand_ranks_each_keep_their_last_line():
    log = "".join(
        f"[rank{rank}]:step {step}\n" for step in range(30) for rank in range(1024) if rank != 700 or step < 3
    )
    ranks = read(log).ranks
    assert (len(ranks), ranks[700].text, ranks[1023].text) == (1024, "[rank700]:step 2", "[rank1023]:step 29")


@pytest.mark.parametrize("stranger", [2, 10, 100, 124])
@pytest.mark.parametrize("known", [(0, 12, 123), (0, 1, 3)])
@pytest.mark.parametrize("tag", ["rank", "default"])
def test_a_new_rank_is_noticed_after_the_same_ones_have_printed_for_long(stranger, known, tag):
    steady = "".join(f"[{tag}{rank}]:step\n" for rank in known)
    log = steady * 40 + f"[{tag}{stranger}]:hello\n" + steady * 3
    run = read(log, range(0, len(log), len(steady)))
    assert (sorted(run.ranks), run) == (sorted([*known, stranger]), read(log))


TUNED = table(("mm", 0.01))
NODE = prefixed("[default0]:", TUNED) + "[default1]:step 1\n"


def ranks_and_tuners(run):
    return sorted(run.ranks), [found.place.rank for found in run.tables]


def test_two_labelled_nodes_of_two_workers_are_four_ranks_whoever_prints_first():
    log = prefixed("1: ", NODE) + prefixed("0: ", NODE)
    assert ranks_and_tuners(read(log)) == ([0, 1, 2, 3], [2, 0])
    assert read(log, range(len(log))) == read(log)


def test_two_nodes_files_are_four_ranks_but_one_nodes_two_streams_are_two():
    assert ranks_and_tuners(read_files({"node10.log": NODE, "node9.log": NODE})) == ([0, 1, 2, 3], [2, 0])
    assert ranks_and_tuners(read_files({"job.out": NODE, "job.err": NODE})) == ([0, 1], [0, 0])


def test_one_rank_that_a_node_shows_places_all_its_workers():
    run = read_files({"a.log": NODE + "[default1]:[rank3]:hello\n", "b.log": NODE})
    assert ranks_and_tuners(run) == ([0, 1, 2, 3], [2, 0])


def test_nodes_that_share_a_log_and_its_prefixes_are_counted_but_not_told_apart():
    run = read(NODE + "[default0]:[rank0]:hello\n[default1]:[rank3]:hello\n")
    assert ranks_and_tuners(run) == ([0, 1, 2, 3], [None])


def test_each_nodes_log_dir_counts_from_zero():
    ranks = {f"{node}/attempt_0/{local}/stdout.log": local for node in "ab" for local in (0, 1)}
    assert ranks_and_tuners(read_files(dict.fromkeys(ranks, TUNED), ranks)) == ([0, 1, 2, 3], [0, 1, 2, 3])


@pytest.mark.parametrize("prefix", ["", "[default0]:"])
def test_a_rank_that_a_test_mocks_does_not_stick(prefix):
    log = prefixed(prefix, f"=== test session starts ===\n[rank5]:mocked\n{TUNED}=== 2 passed in 0.10s ===\n")
    run = read_files({"rank0.log": log}, {"rank0.log": None if prefix else 0})
    assert run.tables[0].place.rank == 0


def test_events_under_a_role_named_rank_get_their_global_rank_however_the_log_is_cut():
    tables = prefixed("[rank1]:", table(("mm", 0.01)))
    log = "[rank0]:step 1\n" + tables + prefixed("[rank1]:[rank9]: ", traceback("ValueError: bad")) + tables
    run = read(log)
    assert ([each.place.rank for each in run.tables], sorted(run.ranks)) == ([9, 9], [8, 9])
    assert read(log, range(0, len(log), 7)) == run


def test_the_glued_lines_of_two_ranks_show_no_role():
    assert sorted(read("[rank0]:a\n[rank1]:b\n[rank0]:[rank1]: c\n").ranks) == [0, 1]
