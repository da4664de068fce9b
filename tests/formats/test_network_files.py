import gzip
from fractions import Fraction

import pytest
from formats.printers import GARDEN, PRINTERS, bif, by_label, joint, law_of, net, uai, xmlbif

import exact_gibbs as eg

SAVED = {
    "plain": str.encode,
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "  \n\n")).encode(),
}
NETWORKS = ["rows.bif", "tables.bif", "a.xmlbif", "bayes.uai"]


def coin(*row):
    return {"c": ([f"v{i}" for i in range(len(row))], [], {(): list(row)})}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("name", PRINTERS)
def test_every_format_gives_the_joint_law(opened, name, saved):
    model = opened(name, SAVED[saved](PRINTERS[name](GARDEN)))
    assert law_of(model.target) == joint(GARDEN)
    assert list(model.kernels) == ["systematic", "random"] and not model.notes


@pytest.mark.parametrize("name", PRINTERS)
def test_gzip_and_upper_case_extensions(opened, name):
    packed = gzip.compress(PRINTERS[name](GARDEN).encode())
    assert law_of(opened(f"{name}.gz".upper(), packed).target) == joint(GARDEN)


@pytest.mark.parametrize("name", [name for name in PRINTERS if "uai" not in name])
def test_odd_names_and_labels(opened, name):
    labels = [">=7.5", "Asy/Patch", "<5", "12+", "très", "table", "a(1)", "two words"]
    rows = {(label,): [f"0.{i + 1}", f"0.{9 - i}"] for i, label in enumerate(labels)}
    network = {
        "Größe": (labels, [], {(): ["0.125"] * 8}),
        "light-on": (["default", "property"], ["Größe"], rows),
    }
    target = opened(name, PRINTERS[name](network)).target
    assert target.variables == {name: tuple(own[0]) for name, own in network.items()}
    assert law_of(target) == joint(network)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    "row",
    [
        ("0.333", "0.333", "0.333"),
        ("0.933", "0.0667"),  # three significant digits
        ("0.5", "0.2501", "0.25"),
        ("3.333e-1", "6.666E-1"),
        ("0.10000000149011612", "0.8999999761581421"),  # 32-bit floats
        ("0.30000000000000004", "0.7"),
    ],
)
def test_rounded_rows_are_rescaled_and_reported(opened, name, row):
    model = opened(name, PRINTERS[name](coin(*row)))
    assert law_of(model.target)[0,] == Fraction(row[0]) / sum(map(Fraction, row))
    assert "1 row was rescaled" in model.notes[0]


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    ("row", "total"),
    [(("0.33", "0.33", "0.33"), "0.99"), (("0.50000", "0.49950"), "0.9995"), (("2", "6"), "8")],
)
def test_other_rows_are_refused_unless_they_are_counts(opened, refusal, name, row, total):
    text = PRINTERS[name](coin(*row))
    assert f"sums to {total}, not 1" in refusal(name, text)
    model = opened(name, text, normalize=True)
    assert law_of(model.target)[0,] == Fraction(row[0]) / Fraction(total)
    assert "counts" in model.notes[0]


def test_bif_defaults_percentages_and_fractions(opened):
    text = """probability (b | a) { default 25% 75%; (1) 1/3, 2/3; }
    probability (a) { default .5 5e-1; }
    variable a { type discrete[2] {0, 1}; } variable b { type discrete[2] {n, y}; }"""
    assert law_of(opened("a.bif", text).target) == joint(
        {
            "a": ("01", [], {(): ["1/2", "1/2"]}),
            "b": ("ny", ["a"], {("0",): ["1/4", "3/4"], ("1",): ["1/3", "2/3"]}),
        }
    )


def test_net_counts_classes_numbered_nodes_and_tables_left_out(opened):
    model = opened(
        "a.net",
        """class C { inputs = ();
        discrete node n { states = ("" ""); subtype = number; state_values = (3 5); }
        node i { states = ("" ""); subtype = interval; state_values = (0 1 2); }
        potential (n) { data = (1 3); }
        potential (i | n) { } }""",
    )
    assert by_label(model.target)["5", "1-2"] == Fraction(3, 8)
    assert "counts" in model.notes[0] and "uniform" in model.notes[1]


@pytest.mark.parametrize("evidence", ["1 2 1", "1\n1 2 1\n", "\ufeff1\r\n 2 1 # wet\r\n"])
def test_evidence_files_of_both_ages(opened, write, evidence):
    wet = {ranks[:2]: p for ranks, p in joint(GARDEN).items() if ranks[2]}
    model = opened("a.uai", uai(GARDEN), evidence=write("a.evid", evidence))
    assert law_of(model.target) == {ranks: p / sum(wet.values()) for ranks, p in wet.items()}


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ("1 3 0", "a variable from 0 to 2"),
        ("1 0 2", "a value of x0 from 0 to 1"),
        ("2 0 0 0 1", "observed twice"),
        ("2 0 0", "the file ends"),
        ("2 1 0 0 1 1 1", "left over"),
    ],
)
def test_bad_evidence_files(opened, write, evidence, message):
    with pytest.raises(eg.FileError, match=rf"a\.evid: line 1: .*{message}"):
        opened("a.uai", uai(GARDEN), evidence=write("a.evid", evidence))


def test_bad_evidence(refusal):
    assert "did you mean 'rain'" in refusal("a.bif", bif(GARDEN), evidence={"rian": "no"})
    assert "did you mean 'yes'" in refusal("a.bif", bif(GARDEN), evidence={"rain": "Yes"})
    impossible = {"rain": "no", "hose": "off", "lawn": "wet"}
    assert "probability 0" in refusal("a.bif", bif(GARDEN), evidence=impossible)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("rows.bif", "0.6, 0.4", "0.6, 0.5", "line 23: P(lawn | rain=no, hose=low): the row sums"),
        ("rows.bif", "0.6, 0.4", "1.4, -0.4", "line 23: P(lawn | rain=no, hose=low): -0.4 is neg"),
        ("rows.bif", "0.6, 0.4", "0, 0", "sums to 0"),
        ("rows.bif", "0.6, 0.4", "0.6", "line 23: there are 1 numbers"),
        ("rows.bif", "0.6, 0.4", "0.6, nan", "line 23: expected ';' or numbers, but found 'nan'"),
        ("rows.bif", "(no, low)", "(no, lwo)", "line 23: 'lwo' is not a value of hose; did you"),
        ("rows.bif", "(no, low)", "(no, off)", "line 24: a row of lawn is given twice"),
        ("rows.bif", "(no, low) 0.6, 0.4;", "", "lawn has no row for rain=no, hose=low"),
        ("rows.bif", "| rain", "| rian", "line 18: 'rian' is not a variable; did you mean 'rain'"),
        ("rows.bif", "[ 3 ]", "[ 4 ]", "line 7: expected 4 values"),
        ("rows.bif", "variable hose", "variable rain", "declared twice"),
        ("rows.bif", "1, 0;\n}", "1, 0;", "the file ends"),
        (
            "tables.bif",
            '( "rain" ) { /* } */ table 0.8 0.2',
            '("rain" "lawn"){default 1 0',
            "cycle",
        ),
        ("a.net", "node hose", "continuous node hose", "hose is a continuous node"),
        ("a.net", "node hose", "decision hose", "hose is a decision node"),
        ("a.net", "data", "model_data", "has no `data`"),
        ("a.net", "(0.6 0.4)", "(0.6)", "there are 11 numbers"),
        ("a.xmlbif", "<VARIABLE>", '<VARIABLE TYPE="utility">', "rain is a utility variable"),
        ("a.xmlbif", "</NETWORK>", "", "not well-formed XML: mismatched tag: line 10"),
        ("a.xmlbif", "<FOR>hose</FOR>", "<FOR>rain</FOR>", "rain has a second table"),
        ("bayes.uai", "BAYES", "BAYS", "line 1: expected MARKOV or BAYES"),
        ("bayes.uai", "3 0 1 2", "3 0 1 3", "line 5: expected a variable from 0 to 2"),
        ("bayes.uai", "0.8 0.2", "0.8 0.2 7", "'7' is left over"),
        ("markov.uai", "0.8 0.2", "0 0", "every state has weight 0"),
    ],
)
def test_bad_networks(refusal, name, old, new, message):
    text = PRINTERS[name](GARDEN)
    assert old in text
    assert message in refusal(name, text.replace(old, new))


@pytest.mark.parametrize("name", PRINTERS)
def test_empty_binary_and_misencoded_files(refusal, name):
    refusal(name, "")
    refusal(name, bytes(range(256)))
    refusal(f"{name}.gz", gzip.compress(PRINTERS[name](GARDEN).encode())[:-9])
    if "xml" not in name:
        assert "line 2: the text is not UTF-8" in refusal(name, "\né".encode("latin-1"))


def test_xml_follows_its_declared_encoding(opened):
    text = xmlbif(GARDEN).replace('"1.0"', '"1.0" encoding="ISO-8859-1"').replace("wet", "mouillé")
    assert opened("a.xml", text.encode("latin-1")).target.variables["lawn"] == ("dry", "mouillé")


def test_what_is_no_model_file(tmp_path, refusal):
    assert "extension" in refusal("a.xlsx", "")
    assert "own target" in refusal("a.net", net(GARDEN), target=eg.models.two_spins())
    for path, message in [
        (tmp_path, "folder"),
        (tmp_path / "a.bif", "No such file"),
        (3, "a path"),
    ]:
        with pytest.raises(eg.FileError, match=message):
            eg.load(path)


def test_kernels_are_a_mapping(opened):
    kernels = opened("a.bif", bif(GARDEN)).kernels
    assert kernels["random"] is kernels["random"] and kernels.get("sweep") is None
    with pytest.raises(eg.KernelError, match="did you mean 'random'"):
        kernels["randm"]


def test_older_xmlbif_has_the_child_slowest(opened):
    def variable(name, count):
        values = "".join(f"<VALUE>{i}</VALUE>" for i in range(count))
        return f"<VARIABLE><NAME>{name}</NAME><TYPE>discrete</TYPE>{values}</VARIABLE>"

    def table(child, parents, numbers):
        given = "".join(f"<GIVEN>{parent}</GIVEN>" for parent in parents)
        return f"<PROBABILITY><FOR>{child}</FOR>{given}<TABLE>{numbers}</TABLE></PROBABILITY>"

    network = variable("a", 2) + variable("b", 2) + variable("c", 3)
    network += table("a", "", "0.15 0.85") + table("b", "a", "0.6 0.05 0.4 0.95")
    network += table("c", "ab", ".1 .2 .3 .4  .5 .5 .5 .5  .4 .3 .2 .1")
    target = opened("a.xml", f"<BIF><NETWORK>{network}</NETWORK></BIF>").target
    assert target.marginal("a", "b").probability((0, 0)) * 100 == 9
    assert target.given({"a": 1, "b": 0}).probability((0,)) * 10 == 3
