import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

from cptlearn import DensityRatio, compare_models, weighted_mean_test


def write(rng, n, share):
    """Texts on two topics, whose vocabularies overlap."""
    topics = rng.random(n) < share
    words = rng.integers(40, size=(n, 12)) + 20 * topics[:, None]
    return [" ".join(f"w{word}" for word in row) for row in words], topics


RNG = np.random.default_rng(0)
(TEXTS, TOPICS), (TARGET, TARGET_TOPICS) = write(RNG, 600, 0.3), write(RNG, 200, 0.6)
COUNTS = CountVectorizer().fit(TEXTS)
READER = make_pipeline(CountVectorizer(), LogisticRegression())
COLUMN_READER = make_pipeline(
    make_column_transformer((CountVectorizer(), "text")), LogisticRegression()
)


@pytest.mark.parametrize(
    ("convert", "classifier"),
    [
        (list, READER),
        (np.array, READER),
        (pl.Series, READER),
        (lambda texts: pd.DataFrame({"text": texts}), COLUMN_READER),
        (COUNTS.transform, LogisticRegression()),
    ],
)
def test_a_topics_share_is_the_targets_and_has_its_error(convert, classifier):
    X = convert(TEXTS)
    ratio = DensityRatio(classifier, random_state=0).fit(X, X_target=convert(TARGET))
    ratio = pickle.loads(pickle.dumps(ratio))
    result = weighted_mean_test(TOPICS, ratio.weights(X))
    assert result.estimate == pytest.approx(TARGET_TOPICS.mean(), abs=0.04)
    assert result.stderr == pytest.approx(np.sqrt(0.6 * 0.4 / 200), rel=0.25)
    np.testing.assert_array_equal(ratio.weights(convert(TEXTS[90:5:-1])), ratio.weights(X)[90:5:-1])
    fresh = np.asarray(ratio.weights(convert(TARGET)))
    assert fresh[TARGET_TOPICS].mean() > 1.5 * fresh[~TARGET_TOPICS].mean()


def test_models_of_texts_are_compared_in_the_target():
    models = {"bayes": make_pipeline(CountVectorizer(), MultinomialNB()), "rule": DummyClassifier()}
    result = compare_models(
        models, TEXTS, TOPICS, X_target=TARGET, ratio=DensityRatio(READER), random_state=0
    )
    assert result.best_set == ["bayes"]
    assert result.scores["rule"] == pytest.approx(1 - TARGET_TOPICS.mean(), abs=0.04)


def test_bad_input():
    for X, target, options, message in [
        (TEXTS, TARGET, {}, "needs a classifier that reads it"),
        (COUNTS.transform(TEXTS), COUNTS.transform(TARGET), {}, "needs a classifier"),
        (
            COUNTS.transform(TEXTS),
            TARGET,
            {"classifier": READER},
            "X is sparse but X_target is text",
        ),
        (TEXTS, TARGET, {"classifier": READER, "features": [0]}, "classifier's pipeline"),
        (
            pd.DataFrame({"text": TEXTS}),
            pd.DataFrame({"note": TARGET}),
            {"classifier": COLUMN_READER},
            r"lacks the columns \['text'\]",
        ),
        (
            pd.DataFrame({"text": TEXTS}),
            np.array(TARGET)[:, None],
            {"classifier": COLUMN_READER},
            "data frame",
        ),
    ]:
        with pytest.raises(ValueError, match=message):
            DensityRatio(**options).fit(X, X_target=target)
