"""Cases of scikit-learn's models and transformers, as its converter writes them, and of text."""

import numpy as np

from bench.operators.expressions import Cases, Result, Tensor, indices, ml, op, x

COLUMNS = 30
ROWS = x(2000, COLUMNS)
VOCABULARY = [f"word{index}" for index in range(2000)]


def numbers(count: int, seed: int = 0) -> list[float]:
    return [float(each) for each in np.random.default_rng(seed).standard_normal(count)]


def words(count: int, *shape: int) -> Tensor:
    return indices(count, *shape).map(lambda chosen: np.array(VOCABULARY, object)[chosen])


def forest(rows: Tensor, trees: int, depth: int) -> Result:
    size = 2 ** (depth + 1) - 1
    tree, node = np.divmod(np.arange(trees * size), size)
    leaf = node >= size // 2
    return ml.TreeEnsembleRegressor(
        rows,
        n_targets=1,
        nodes_treeids=tree,
        nodes_nodeids=node,
        nodes_featureids=np.random.default_rng(0).integers(COLUMNS, size=node.size),
        nodes_values=numbers(node.size),
        nodes_modes=["LEAF" if each else "BRANCH_LEQ" for each in leaf],
        nodes_truenodeids=np.where(leaf, 0, 2 * node + 1),
        nodes_falsenodeids=np.where(leaf, 0, 2 * node + 2),
        target_treeids=tree[leaf],
        target_nodeids=node[leaf],
        target_ids=np.zeros_like(node[leaf]),
        target_weights=numbers(trees * 2**depth),
    )


def logistic(rows: Tensor, classes: int) -> Result:
    weights = {"coefficients": numbers(classes * COLUMNS), "intercepts": numbers(classes)}
    return ml.LinearClassifier(
        rows, classlabels_ints=range(classes), post_transform="SOFTMAX", outputs=2, **weights
    )


def support_vectors(rows: Tensor, classes: int, each: int) -> Result:
    pairs = classes * (classes - 1) // 2
    return ml.SVMClassifier(
        rows,
        classlabels_ints=range(classes),
        kernel_type="RBF",
        kernel_params=[1 / COLUMNS, 0.0, 3.0],
        vectors_per_class=[each] * classes,
        support_vectors=numbers(classes * each * COLUMNS),
        coefficients=numbers((classes - 1) * classes * each, seed=1),
        rho=numbers(pairs),
        prob_a=[-1.0] * pairs,
        prob_b=[0.0] * pairs,
        outputs=2,
    )


def word_counts(documents: Tensor) -> Result:
    lengths = {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    pool = {"pool_strings": VOCABULARY, "ngram_counts": [0], "ngram_indexes": range(2000)}
    return op.TfIdfVectorizer(documents, mode="TF", **lengths, **pool)


CLASSICAL = {
    "forest": forest(x(500, COLUMNS), 100, 6),
    "forest_one_row": forest(x(1, COLUMNS), 100, 6),
    "logistic": logistic(ROWS, 10),
    "logistic_one_row": logistic(x(1, COLUMNS), 10),
    "zip_map": ml.ZipMap(x(2000, 3), classlabels_int64s=range(3)),
    "linear_regressor": ml.LinearRegressor(ROWS, coefficients=numbers(COLUMNS), intercepts=[1.0]),
    "support_vectors": support_vectors(x(200, COLUMNS), 4, 100),
    "scaler": ml.Scaler(ROWS, offset=numbers(COLUMNS), scale=numbers(COLUMNS)),
    "scaler_narrow": ml.Scaler(x(10000, 4), offset=numbers(4), scale=numbers(4)),
    "normalizer": ml.Normalizer(ROWS, norm="L2"),
    "imputer": ml.Imputer(
        ROWS.map(lambda rows: np.where(rows > 1, np.nan, rows)),
        imputed_value_floats=numbers(COLUMNS),
        replaced_value_float=np.nan,
    ),
    "binarizer": ml.Binarizer(ROWS),
    "columns": ml.ArrayFeatureExtractor(ROWS, [0, 3, 4, 9, 20]),
    "one_hot_encoder": ml.OneHotEncoder(indices(20, 2000, 1), cats_int64s=range(20)),
    "label_encoder": ml.LabelEncoder(
        indices(100, 20000), keys_int64s=range(100), values_floats=numbers(100)
    ),
}

TEXT = {
    "one_hot_encoder": ml.OneHotEncoder(words(20, 2000, 1), cats_strings=VOCABULARY[:20]),
    "label_encoder": ml.LabelEncoder(
        words(2000, 2000), keys_strings=VOCABULARY, values_int64s=range(2000)
    ),
    "word_counts": word_counts(words(2000, 32, 100)),
    "equal": op.Equal(words(20, 2000), words(20, 2000)),
    "concat": op.StringConcat(words(2000, 2000), words(2000, 2000)),
    "split": op.StringSplit(words(2000, 2000), delimiter="r", outputs=2),
    "match": op.RegexFullMatch(words(2000, 2000), pattern=r"[a-z]+1\d*"),
}

KINDS: dict[str, Cases] = {"classical": CLASSICAL, "text": TEXT}
