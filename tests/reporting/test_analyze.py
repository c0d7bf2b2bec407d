import json

import pytest

import poisoncurve

CLEAN = "id,length,score\n007,1000,1\n7,1000,0.5\nNA,1000,1\n007,16000,0\n7,16000,0.25\nNA,16000,\n"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def means(result):
    return [(*cell["condition"].values(), cell["accuracy"]["value"]) for cell in result["cells"]]


def test_longmemeval_has_87_gained_and_11_lost_of_306(cli, data, tmp_path):
    files = [data / f"results/gpt_4_1_longmemeval_{kind}_evaluated.csv" for kind in ("focused", "full")]
    status, out, _ = cli("analyze", *files, "--id", "custom_id", "--score", "llm_judge_output")
    assert status == 0
    assert "87 gained and 11 lost of 306" in out
    assert "87 / 11" in (tmp_path / "analysis/analysis.html").read_text()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffMy results\r\n\r\n ID ;Length;Score\r\n007;1000;1\r\n7;1000;0,5\r\nNA;1000;1\r\n"
        ";;\r\n007;16000;0\r\n7;16000;0,25\r\nNA;16000;\r\n",
        'id,length,score\n007,"1,000",TRUE\n7,1K,50%\nNA,1000.0,yes\n007,16K,False\n7,"16,000",25 %\nNA,16000,n/a\n',
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    result = poisoncurve.analyze(write(tmp_path / "a.csv", text), condition="Length")
    assert means(result) == [(1000, pytest.approx(2.5 / 3)), (16000, 0.125)]
    assert result["contrasts"][0]["n"] == 2
    assert result["curves"][0]["n"] == [1000, 16000]
    assert result["notes"] == ["a has 1 row with no score, left out as unanswered."]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (CLEAN.replace("0.5", "50"), "line 3: score is 50, not from 0 to 1"),
        (CLEAN.replace("0.5", "maybe"), "line 3: score is 'maybe'"),
        (CLEAN.replace("\n7,1000", "\n,1000"), "line 3: id is empty"),
        (CLEAN.replace("000,", ".000,"), "may mark thousands"),
        (CLEAN.replace("score", "mark"), "Give --score one of: id, length, mark"),
        (CLEAN.replace("length", "size"), "no column 'length'"),
        (CLEAN + "Average,8500,0.55\n", "line 8: 'Average' looks like a summary"),
        ("id,question_id,length,score\n1,b,1,1\n", "the id could be id or question_id"),
        ("id,correct,length,score\n1,0,1,0.9\n", "the score could be score or correct"),
        ("id,length,score\n" + "".join(f"{n},{n},1\n" for n in range(2001)), "the limit is 2,000"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_table_is_refused_with_its_cause(cli, tmp_path, text, said):
    status, _, error = cli("analyze", write(tmp_path / "a.csv", text), "--condition", "length")
    assert status == 2
    assert said in error


def test_files_pair_on_id_and_question_not_on_order(tmp_path):
    a = write(tmp_path / "a/r.csv", "id,question,score\n1,Zoe\u0308?,100\n2,When?,100\n3,Why?,0\n4,How?,100\n")
    rows = [(3, "Why?", 100), (2, "Where?", 0), (1, "Zo\u00eb?", 0), (5, "Which?", 0)]
    b = write(
        tmp_path / "b/r.jsonl", "".join(json.dumps({"id": i, "question": q, "score": s}) + "\n" for i, q, s in rows)
    )
    result = poisoncurve.analyze(a, b, scale=100)
    (between,) = result["files"]
    assert (between["a"], between["b"]) == ("r.csv", "r.jsonl")
    assert [between["overall"]["test"][key] for key in ("n", "gained", "lost")] == [2, 1, 1]
    assert "two different questions: 2 is the first" in result["notes"][0]
    assert "1 row of r.csv, and 1 of r.jsonl" in result["notes"][1]


def test_repeated_ids_and_clusters_widen_the_interval(tmp_path):
    def width(header, **columns):
        text = f"{header},score\n" + "".join(f"{n // 20},{n // 20 % 2}\n" for n in range(200))
        accuracy = poisoncurve.analyze(write(tmp_path / "a.csv", text), **columns)["cells"][0]["accuracy"]
        return accuracy["high"] - accuracy["low"]

    assert width("cluster") == width("book", cluster="book") > width("id") > 3 * width("book")


def test_rulers_predictions_as_folders_or_files(cli, tmp_path):
    for model, reply in (("good", "1111 and 2222"), ("poor", "1111")):
        for length in (4096, 8192):
            for task in ("niah_multivalue", "qa_1"):
                rows = [
                    {"index": 0, "input": f"{task} {length} {n}", "outputs": ["1111", "2222"], "pred": reply}
                    for n in range(8)
                ]
                write(tmp_path / f"{model}/synthetic/{length}/pred/{task}.jsonl", "\n".join(map(json.dumps, rows)))
    status, out, _ = cli("analyze", "good", "poor", "--json")
    result = json.loads(out)
    assert status == 0
    assert means(result)[4:] == [
        (4096, "niah_multivalue", 0.5),
        (8192, "niah_multivalue", 0.5),
        (4096, "qa_1", 1),
        (8192, "qa_1", 1),
    ]
    assert [result["files"][0]["overall"]["test"][key] for key in ("n", "gained", "delta")] == [32, 16, 0.25]
    assert "mean RULER score" in (tmp_path / "analysis/analysis.html").read_text()
    by_file = poisoncurve.analyze(*sorted(tmp_path.rglob("*.jsonl")))
    assert (by_file["arms"], means(by_file)) == (["good/synthetic", "poor/synthetic"], means(result))


def test_a_decimal_comma_is_not_taken_for_thousands(tmp_path):
    path = write(tmp_path / "a.csv", "id;heat;score\n1;0,500;1\n1;1,000;1\n1;1,500;0\n")
    assert means(poisoncurve.analyze(path, condition="heat")) == [(0.5, 1), (1, 1), (1.5, 0)]


def test_a_condition_may_have_the_name_of_one_of_our_columns(cli, tmp_path):
    path = write(tmp_path / "a.csv", "id,arm,score\n" + "".join(f"{n},raw,0\n{n},gate,1\n" for n in range(8)))
    (contrast,) = poisoncurve.analyze(path, condition="arm")["contrasts"]
    assert (contrast["baseline"], contrast["delta"], contrast["verdict"]) == ("raw", 1, "higher")


@pytest.mark.parametrize("level", ["1e20", '"\\ud800"'])
def test_an_odd_level_is_drawn(cli, tmp_path, level):
    rows = "".join(f'{{"id": 1, "kind": {one}, "score": 1}}\n' for one in (1, level))
    assert cli("analyze", write(tmp_path / "a.jsonl", rows), "--condition", "kind").status == 0


def test_a_run_of_ours_is_sent_to_the_commands_that_know_its_conditions(cli, tmp_path):
    status, _, error = cli("analyze", write(tmp_path / "run/trials.jsonl", "{}").parent)
    assert (status, "poisoncurve report" in error) == (2, True)


@pytest.mark.parametrize("option", ["--id=index", "--condition=length", "--cluster=book", "--scale=100"])
def test_an_option_that_rulers_predictions_cannot_use_is_refused(cli, tmp_path, option):
    write(tmp_path / "m/4096/pred/vt.jsonl", json.dumps({"input": "Which?", "outputs": ["a"], "pred": "a"}))
    status, _, error = cli("analyze", "m", option)
    assert (status, f"Leave out {option.partition('=')[0]}" in error) == (2, True)


def test_an_input_that_has_the_outputs_name_is_kept(cli, tmp_path):
    text = '[{"id": 1, "score": 1}, {"id": 2, "score": 0}]'
    status, _, error = cli("analyze", write(tmp_path / "analysis.json", text), "--out", ".")
    assert (status, "would be lost" in error) == (2, True)
    assert (tmp_path / "analysis.json").read_text() == text
