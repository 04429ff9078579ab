"""ai.onnx.ml, against onnxruntime."""

import numpy as np
import onnx
import pytest
from helpers import (
    assert_matches_onnxruntime,
    assert_same,
    command,
    make_model,
    node,
    open_lonnx,
    run_lonnx,
    run_onnxruntime,
)
from onnx import helper, numpy_helper

import lonnx

TRANSFORMS = ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO"]
TESTS = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
X = np.random.default_rng(0).normal(size=(21, 4)).astype("f4")
WORDS = np.array(["b", "", "z", "a"], dtype=object)


def reals(count, seed=1):
    return np.random.default_rng(seed).normal(size=count).tolist()


def single(op, x, version=3, **attributes):
    outputs = ["label", "y"] if op.endswith("Classifier") else ["y"]
    nodes = [node(op, ["x"], outputs, domain="ai.onnx.ml", **attributes)]
    return make_model(nodes, {"x": x}, outputs, domains={"ai.onnx.ml": version}), {"x": x}


def check(op, x, **attributes):
    assert_matches_onnxruntime(*single(op, x, **attributes), rtol=1e-4, atol=1e-5)


def forest(prefix, targets, tests=TESTS[:1], *, positive=False):
    """Eleven trees of uneven depth, with thresholds that tree_input meets exactly."""
    rng = np.random.default_rng(2)
    nodes, weights = [], []
    for tree in range(11):
        splits = tree % 6
        for i in range(2 * splits + 1):
            test = str(rng.choice(tests)) if i < splits else "LEAF"
            children = (2 * i + 1, 2 * i + 2) if i < splits else (0, 0)
            feature, tracks = map(int, rng.integers([4, 2]))
            nodes.append((tree, i, test, feature, float(rng.integers(-1, 2)), tracks, *children))
            weights.extend(
                (tree, i, target, rng.random() / 11 if positive else rng.normal())
                for target in range(targets if i >= splits else 0)
            )
    node_names = "treeids nodeids modes featureids values missing_value_tracks_true"
    names = [f"nodes_{name}" for name in (*node_names.split(), "truenodeids", "falsenodeids")]
    names += [f"{prefix}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    columns = [*zip(*nodes, strict=True), *zip(*weights, strict=True)]
    return dict(zip(names, columns, strict=True))


def tree_input(rows):
    choices = np.array([-np.inf, -1, -0.5, 0, 1, np.inf, np.nan], "f4")
    return np.random.default_rng(3).choice(choices, (rows, 4))


@pytest.mark.parametrize("tests", [*([test] for test in TESTS), TESTS])
@pytest.mark.parametrize("rows", [1, 300])
def test_every_kind_of_decision(tests, rows):
    check("TreeEnsembleRegressor", tree_input(rows), n_targets=1, **forest("target", 1, tests))


@pytest.mark.parametrize("aggregate", ["AVERAGE", "MIN", "MAX"])
def test_aggregates(aggregate):
    attributes = {"n_targets": 2, "aggregate_function": aggregate, "base_values": [1.0, -2.0]}
    check("TreeEnsembleRegressor", X, **attributes, **forest("target", 2))


def test_threads_share_the_rows_of_a_forest():
    model, feeds = single("TreeEnsembleRegressor", tree_input(5000), **forest("target", 1))
    assert_same(run_lonnx(model, feeds, threads=3), run_lonnx(model, feeds), 0, 0)


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tree_classifier(transform):
    attributes = {"classlabels_strings": [*"abc"], "post_transform": transform}
    check("TreeEnsembleClassifier", X, **attributes, **forest("class", 3))


@pytest.mark.parametrize(
    ("positive", "more"),
    [(True, {}), (False, {}), (False, {"post_transform": "LOGISTIC", "base_values": [0.3]})],
)
def test_two_classes_from_one_score(positive, more):
    trees = forest("class", 1, positive=positive)
    check("TreeEnsembleClassifier", X, classlabels_int64s=[4, 7], **more, **trees)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("nodes_truenodeids", 0, "cycle"),
        ("nodes_truenodeids", 99, "no node 99"),
        ("nodes_featureids", 4, "read 5 features"),
        ("target_ids", 1, "target 1"),
    ],
)
def test_damaged_trees_are_refused(name, value, message):
    trees = forest("target", 1)
    trees[name] = [value] * len(trees[name])
    with pytest.raises(lonnx.Error, match=message):
        open_lonnx(single("TreeEnsembleRegressor", X, n_targets=1, **trees)[0])


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_linear_models(transform):
    attributes = {"coefficients": reals(12), "intercepts": reals(3), "post_transform": transform}
    check("LinearClassifier", X, classlabels_ints=[5, 6, 7], **attributes)
    check("LinearRegressor", X, targets=3, **attributes)


def test_probit():
    x = np.array([[0.01], [0.3], [0.5], [0.9]], "f4")
    check("LinearRegressor", x, coefficients=[1.0], intercepts=[0.0], post_transform="PROBIT")


@pytest.mark.parametrize("kernel", ["LINEAR", "POLY", "RBF", "SIGMOID"])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("calibrated", [False, True])
def test_support_vector_classifier(kernel, classes, calibrated):
    pairs, vectors = classes * (classes - 1) // 2, sum(range(classes + 1))
    check(
        "SVMClassifier",
        X,
        classlabels_ints=range(classes),
        kernel_type=kernel,
        kernel_params=[0.3, 0.5, 3.0],
        vectors_per_class=range(1, classes + 1),
        support_vectors=reals(4 * vectors),
        coefficients=reals((classes - 1) * vectors, 4),
        rho=reals(pairs, 5),
        **({"prob_a": reals(pairs, 6), "prob_b": reals(pairs, 7)} if calibrated else {}),
    )


def test_a_radial_kernel_on_unscaled_features():
    vectors = X * 1000 + 5000
    check(
        "SVMRegressor",
        vectors + X[::-1],
        kernel_type="RBF",
        kernel_params=[0.2, 0.0, 0.0],
        n_supports=len(X),
        support_vectors=vectors.ravel().tolist(),
        coefficients=reals(len(X)),
        rho=[0.5],
    )


@pytest.mark.parametrize(
    ("op", "x", "attributes"),
    [
        *(("Normalizer", np.r_[X, 0 * X], {"norm": norm}) for norm in ("MAX", "L1", "L2")),
        ("Scaler", X.astype("i8"), {"offset": reals(4), "scale": reals(4, 2)}),
        (
            "Imputer",
            tree_input(9),
            {"imputed_value_floats": reals(4), "replaced_value_float": np.nan},
        ),
        ("Imputer", X.astype("i8"), {"imputed_value_int64s": [9], "replaced_value_int64": 1}),
        ("OneHotEncoder", WORDS, {"cats_strings": ["a", "b", ""]}),
        ("OneHotEncoder", X.round(), {"cats_int64s": [1, -1]}),
        ("CategoryMapper", WORDS, {"cats_strings": ["a", "b"], "cats_int64s": [7, 8]}),
        ("CategoryMapper", np.array([8, 1]), {"cats_strings": ["a", "b"], "cats_int64s": [7, 8]}),
        ("LabelEncoder", WORDS, {"classes_strings": ["a", "b"], "version": 1}),
        (
            "LabelEncoder",
            tree_input(9),
            {"keys_floats": [np.nan, 0.0], "values_strings": ["n", "z"], "version": 4},
        ),
        ("FeatureVectorizer", X, {"inputdimensions": [6]}),
        ("FeatureVectorizer", X, {"inputdimensions": [3]}),
    ],
)
def test_features(op, x, attributes):
    check(op, x, **attributes)


def test_an_unknown_category_may_be_refused():
    with pytest.raises(lonnx.Error, match="element 1 is in no known category"):
        run_lonnx(*single("OneHotEncoder", WORDS, cats_strings=["b"], zeros=0))


def on_map(op, key, **attributes):
    model, _ = single(op, X, **attributes)
    values = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, [])
    model.graph.input[0].type.CopyFrom(helper.make_map_type_proto(key, values))
    return model


def test_maps_as_inputs():
    model = on_map("DictVectorizer", onnx.TensorProto.STRING, string_vocabulary=[*"abc"])
    assert open_lonnx(model).get_inputs()[0].type == "map(string,tensor(float))"
    assert_matches_onnxruntime(model, {"x": {"c": 1.5, "other": 2.0, "a": -1.0}})
    for attributes in ({}, {"map_form": "SPARSE", "max_map": 5, "cast_to": "TO_INT64"}):
        model = on_map("CastMap", onnx.TensorProto.INT64, **attributes)
        assert_matches_onnxruntime(model, {"x": {3: 1.5, 0: 2.0, 7: -1.0}})


@pytest.mark.parametrize(
    "labels", [{"classlabels_strings": [*"abcd"]}, {"classlabels_int64s": [1, 3, 5, 7]}]
)
def test_zip_map_gives_dicts(labels):
    model, feeds = single("ZipMap", X, **labels)
    assert run_lonnx(model, feeds) == run_onnxruntime(model, feeds)


def test_labels_small_and_large_share_a_table():
    keys = [*range(0, 6000, 2), *range(-3000 << 30, 3000 << 30, 2 << 30)][1:]
    x = np.int64([*keys, *range(-9, 20000, 7)])
    attributes = {"keys_int64s": keys, "values_int64s": range(len(keys))}
    assert_matches_onnxruntime(*single("LabelEncoder", x, **attributes))


def test_the_command_reads_and_writes_maps(tmp_path):
    model = on_map("DictVectorizer", onnx.TensorProto.STRING, string_vocabulary=[*"ab"])
    model.graph.node.append(
        node("ZipMap", ["y"], ["z"], domain="ai.onnx.ml", classlabels_int64s=[4, 5])
    )
    model.graph.output[0].name = "z"
    onnx.save(model, tmp_path / "model.onnx")
    values = numpy_helper.from_list([np.array(2, "f4")])
    given = onnx.MapProto(key_type=onnx.TensorProto.STRING, string_keys=[b"b"], values=values)
    (tmp_path / "x.pb").write_bytes(given.SerializeToString())
    assert command("run", "model.onnx", "x.pb", "-o", ".", cwd=tmp_path).returncode == 0
    written = onnx.SequenceProto.FromString((tmp_path / "output_0.pb").read_bytes())
    assert [numpy_helper.to_dict(row) for row in written.map_values] == [{4: 0, 5: 2}]
