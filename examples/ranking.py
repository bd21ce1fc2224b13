"""Order the results of searches, from grades of how relevant earlier results were."""

import numpy as np
from sklearn.metrics import ndcg_score

from skforest import BoostedTreesRanker

rng = np.random.default_rng(0)
n_searches, n_results = 600, 15
search = np.repeat(np.arange(n_searches), n_results)
text_match, freshness = rng.random((2, len(search)))
is_news = (rng.random(n_searches) < 0.4)[search]
X = np.column_stack([text_match, freshness, is_news])
# Freshness matters only to those who look for news.
appeal = np.where(is_news, 0.3 * text_match + 0.7 * freshness, text_match)
grades = np.digitize(appeal + rng.normal(0, 0.1, len(search)), [0.6, 0.75, 0.9])

known, new = search < 450, search >= 450
model = BoostedTreesRanker(random_state=0).fit(X[known], grades[known], groups=search[known])

by_text = ndcg_score(grades[new].reshape(-1, n_results), text_match[new].reshape(-1, n_results))
print(f"NDCG by the text alone: {by_text:.3f}")
print(f"NDCG by the ranker: {model.score(X[new], grades[new], groups=search[new]):.3f}")
