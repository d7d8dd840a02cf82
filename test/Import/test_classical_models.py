"""The operators of ai.onnx.ml, against ONNX Runtime and the scikit-learn models that they spell."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator
from sklearn import ensemble, linear_model, svm

import benday
from support import assert_close, randn, run_onnxruntime

X, SAMPLES = randn(60, 4), randn(21, 4, seed=1)
TARGETS = X @ randn(4, 2) + np.sin(3 * X[:, :2])


def classes(count):
    """Labels that are not their own positions."""
    return 10 + 3 * (np.argsort(np.argsort(TARGETS[:, 0])) * count // len(X))


def model_of(nodes, x, outputs):
    shape = ["rows", *x.shape[1:]]
    given = helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), shape)
    graph = helper.make_graph(nodes, "g", [given], [onnx.ValueInfoProto(name=y) for y in outputs])
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8, producer_name="test")


def node(kind, inputs, outputs, **attributes):
    plain = {name: np.ravel(v).tolist() if np.ndim(v) else v for name, v in attributes.items()}
    return helper.make_node(kind, inputs, outputs, domain="ai.onnx.ml", **plain)


def single(kind, x, **attributes):
    outputs = ["label", "scores"] if kind.endswith("Classifier") else ["y"]
    return model_of([node(kind, ["x"], outputs, **attributes)], x, outputs)


def checked(kind, x=SAMPLES, **attributes):
    """benday's results, which must be ONNX Runtime's."""
    model = single(kind, x, **attributes)
    results = benday.compile(model)(x)
    assert_close(results, run_onnxruntime(model, x=x))
    return results


def as_floats(*arrays):
    return [np.float32(array) for array in arrays]


def test_logistic_regression():
    fitted = linear_model.LogisticRegression().fit(X, classes(3))
    label, scores = checked(
        "LinearClassifier",
        coefficients=fitted.coef_,
        intercepts=fitted.intercept_,
        classlabels_ints=fitted.classes_,
        post_transform="SOFTMAX",
    )
    assert_close([label, scores], [fitted.predict(SAMPLES), fitted.predict_proba(SAMPLES)])


@pytest.mark.parametrize("transform", ["NONE", "LOGISTIC", "SOFTMAX", "SOFTMAX_ZERO", "PROBIT"])
def test_transforms_of_scores(transform):
    chances = np.float32([[0.1, 0.5, 0.9], [0.3, 0, 0.7]]) + (transform == "PROBIT") * 0.01
    checked("LinearRegressor", chances, coefficients=np.eye(3), intercepts=[0.0] * 3, targets=3,
            post_transform=transform)  # fmt: skip


def test_linear_regression():
    fitted = linear_model.Ridge().fit(X, TARGETS)
    results = checked(
        "LinearRegressor", coefficients=fitted.coef_, intercepts=fitted.intercept_, targets=2
    )
    assert_close(results, as_floats(fitted.predict(SAMPLES)))


def machine(fitted):
    return {
        "kernel_type": fitted.kernel.upper(),
        "kernel_params": [fitted.gamma, fitted.coef0, float(fitted.degree)],
        "support_vectors": fitted.support_vectors_,
        "coefficients": fitted.dual_coef_,
        "rho": fitted.intercept_,
    }


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
def test_support_vector_regression(kernel):
    fitted = svm.SVR(kernel=kernel, gamma=0.2, coef0=0.5).fit(X, TARGETS[:, 0])
    (y,) = checked("SVMRegressor", n_supports=len(fitted.support_), **machine(fitted))
    assert_close([y[:, 0]], as_floats(fitted.predict(SAMPLES)))


def test_one_class_machine():
    fitted = svm.OneClassSVM(gamma=0.2).fit(X)
    (y,) = checked("SVMRegressor", n_supports=len(fitted.support_), one_class=1, **machine(fitted))
    np.testing.assert_array_equal(y[:, 0], fitted.predict(SAMPLES))


@pytest.mark.parametrize("count", [2, 4])
def test_support_vector_classes(count):
    fitted = svm.SVC(gamma=0.2, decision_function_shape="ovo").fit(X, classes(count))
    attributes = machine(fitted) | {"classlabels_ints": fitted.classes_}
    attributes |= {"vectors_per_class": fitted.n_support_}
    # For two classes, scikit-learn turns libsvm's signs round.
    if count == 2:
        attributes |= {"coefficients": -fitted.dual_coef_, "rho": -fitted.intercept_}
    label, scores = checked("SVMClassifier", **attributes)
    np.testing.assert_array_equal(label, fitted.predict(SAMPLES))
    decisions = fitted.decision_function(SAMPLES)
    assert_close([scores[:, 0] if count == 2 else scores], as_floats(decisions))

    pairs = count * (count - 1) // 2
    checked("SVMClassifier", prob_a=-1 - abs(randn(pairs)), prob_b=randn(pairs) / 4, **attributes)


def test_support_vectors_whose_terms_cancel():
    """The kernel's values are whole, so only their sum can round."""
    vectors, x = np.round(20 + randn(4000, 4)), np.round(20 + SAMPLES)
    signs = np.float32([0.7, -0.7]).repeat(2000)
    attributes = {"support_vectors": vectors, "coefficients": signs, "rho": [0.0]}
    attributes |= {"kernel_type": "LINEAR", "kernel_params": [0.0] * 3}
    exact = np.float32(np.float64(x @ vectors.T) @ signs)[:, None]
    assert_close(
        benday.compile(single("SVMRegressor", x, n_supports=4000, **attributes))(x), [exact]
    )
    both = checked(
        "SVMClassifier", x, classlabels_ints=[0, 1], vectors_per_class=[2000] * 2, **attributes
    )
    assert_close([both[1][:, 1:]], [exact])


def trees(estimators, prefix, weights_of):
    """`weights_of` takes a tree's number and a leaf's values, and gives weights by target."""
    lists = {}

    def add(start, **entries):
        for name, entry in entries.items():
            lists.setdefault(f"{start}_{name}", []).append(entry)

    for number, tree in enumerate(each.tree_ for each in estimators):
        for at in range(tree.node_count):
            is_leaf = tree.children_left[at] < 0
            add(
                "nodes",
                treeids=number,
                nodeids=at,
                modes="LEAF" if is_leaf else "BRANCH_LEQ",
                featureids=max(tree.feature[at], 0),
                values=tree.threshold[at],
                truenodeids=max(tree.children_left[at], 0),
                falsenodeids=max(tree.children_right[at], 0),
                missing_value_tracks_true=int(tree.missing_go_to_left[at]),
            )
            for target, weight in weights_of(number, tree.value[at].ravel()) if is_leaf else []:
                add(prefix, treeids=number, nodeids=at, ids=target, weights=weight)
    return lists


def test_random_forest_with_missing_values():
    fitted = ensemble.RandomForestRegressor(5, random_state=0).fit(X, TARGETS)
    x = np.where(SAMPLES > 1, np.nan, SAMPLES)
    lists = trees(fitted.estimators_, "target", lambda _, values: enumerate(values))
    results = checked(
        "TreeEnsembleRegressor", x, n_targets=2, aggregate_function="AVERAGE", **lists
    )
    assert_close(results, as_floats(fitted.predict(x)))


@pytest.mark.parametrize("count", [2, 3])
def test_forest_of_classes(count):
    fitted = ensemble.ExtraTreesClassifier(5, max_depth=4, random_state=0).fit(X, classes(count))
    # Of two classes, a file has only the chance of the second.
    lists = trees(fitted.estimators_, "class", lambda _, v: enumerate(v[count == 2 :] / 5))
    model = single("TreeEnsembleClassifier", SAMPLES, classlabels_int64s=fitted.classes_, **lists)
    results = benday.compile(model)(SAMPLES)
    # ONNX Runtime 1.26 takes that chance for a margin, and gives its negative to the first class.
    assert_close(results, ReferenceEvaluator(model).run(None, {"x": SAMPLES}))
    assert_close(results, [fitted.predict(SAMPLES), *as_floats(fitted.predict_proba(SAMPLES))])


@pytest.mark.parametrize("count", [2, 3])
def test_boosted_classes(count):
    fitted = ensemble.GradientBoostingClassifier(n_estimators=5, init="zero", random_state=0)
    # Equal weights would give margins of exactly 0, on which the oracles differ.
    fitted.fit(X, classes(count), sample_weight=1 + abs(X[:, 3]))
    width = fitted.estimators_.shape[1]
    lists = trees(fitted.estimators_.ravel(), "class", lambda i, v: [(i % width, v[0] / 10)])
    lists |= {"post_transform": "LOGISTIC" if count == 2 else "SOFTMAX"}
    results = checked("TreeEnsembleClassifier", classlabels_int64s=fitted.classes_, **lists)
    assert_close(results, [fitted.predict(SAMPLES), *as_floats(fitted.predict_proba(SAMPLES))])
    checked("TreeEnsembleClassifier", classlabels_int64s=fitted.classes_,
            base_values=randn(width) / 4, **lists)  # fmt: skip


WHOLE = np.int64([[3, -1, 7], [0, 3, 5]])
GAPS = np.float32([[np.nan, 2, 0], [1, np.nan, np.nan]])
NORMS = [("Normalizer", np.vstack([SAMPLES, 0 * X[:1]]), {"norm": p}) for p in ["MAX", "L1", "L2"]]


@pytest.mark.parametrize(
    ("kind", "x", "attributes"),
    [
        *NORMS,
        ("Scaler", SAMPLES, {"offset": randn(4), "scale": randn(4, seed=1)}),
        ("Scaler", WHOLE, {"offset": [0.5], "scale": [3.0]}),
        ("Imputer", GAPS, {"imputed_value_floats": randn(3), "replaced_value_float": np.nan}),
        ("Imputer", WHOLE, {"imputed_value_int64s": [9], "replaced_value_int64": 3}),
        ("OneHotEncoder", WHOLE, {"cats_int64s": [7, 3, 0]}),
        ("LabelEncoder", WHOLE, {"keys_int64s": [7, 3], "values_floats": [0.5, 1.5]}),
        ("LabelEncoder", GAPS, {"keys_floats": [2.0], "values_int64s": [4], "default_int64": 8}),
        ("FeatureVectorizer", WHOLE, {"inputdimensions": [5]}),
        ("FeatureVectorizer", SAMPLES, {"inputdimensions": [2]}),
    ],
)
def test_features(kind, x, attributes):
    checked(kind, x, **attributes)


def classifier_with_a_map(**labels):
    nodes = [
        node("LinearClassifier", ["x"], ["label", "scores"], coefficients=randn(2, 4),
             intercepts=randn(2), **{k.replace("64s", "s"): v for k, v in labels.items()}),
        node("ZipMap", ["scores"], ["map"], **labels),
    ]  # fmt: skip
    model = model_of(nodes, SAMPLES, ["label", "map"])
    return onnx.shape_inference.infer_shapes(model)


def test_a_zip_map_gives_its_scores():
    model = classifier_with_a_map(classlabels_int64s=[5, 2])
    label, maps = run_onnxruntime(model, x=SAMPLES)
    scores = np.float32([[row[5], row[2]] for row in maps])
    assert_close(benday.compile(model)(SAMPLES), [label, scores])


def test_classes_that_are_strings_still_have_scores():
    model = classifier_with_a_map(classlabels_strings=["yes", "no"])
    assert model.graph.output[0].type.tensor_type.elem_type == TensorProto.STRING
    with pytest.raises(benday.Error, match=r'"label" holds strings.*outputs='):
        benday.compile(model)(SAMPLES)
    scores = np.float32([[row["yes"], row["no"]] for row in run_onnxruntime(model, x=SAMPLES)[1]])
    assert_close(benday.compile(model, outputs=["map"])(SAMPLES), [scores])


STUMP = {
    "nodes_treeids": [0, 0, 0],
    "nodes_nodeids": [0, 1, 2],
    "nodes_modes": ["BRANCH_LT", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_values": [0.0, 0.0, 0.0],
    "nodes_truenodeids": [1, 0, 0],
    "nodes_falsenodeids": [2, 0, 0],
    "target_treeids": [0],
    "target_nodeids": [1],
    "target_ids": [0],
    "target_weights": [1.0],
    "n_targets": 1,
}


@pytest.mark.parametrize(
    ("kind", "attributes", "cause"),
    [
        ("TreeEnsembleRegressor", STUMP | {"nodes_featureids": [4, 0, 0]}, "names feature 4"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_truenodeids": [0, 0, 0]}, "form a cycle"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_truenodeids": [7, 0, 0]}, "has no node 7"),
        ("TreeEnsembleRegressor", STUMP | {"target_ids": [-1]}, "names target -1"),
        ("TreeEnsembleRegressor", STUMP | {"nodes_values": [0.0]}, "differ in length"),
        ("LinearRegressor", {"coefficients": randn(3)}, "do not make rows of 4"),
        ("Scaler", {"scale": randn(3)}, "numbers for 3 features"),
        ("OneHotEncoder", {"cats_strings": ["a"]}, "its categories are strings"),
        ("OneHotEncoder", {"cats_int64s": [9], "zeros": 0}, "none of the categories"),
    ],
)
def test_refusals(kind, attributes, cause):
    with pytest.raises(benday.Error, match=cause):
        benday.compile(single(kind, SAMPLES, **attributes))(SAMPLES)
