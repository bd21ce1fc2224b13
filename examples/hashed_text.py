"""Classify a stream of text. Hashing needs no vocabulary, and its matrices stay sparse."""

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from skforest import RandomForestClassifier

TOPICS = {
    "billing": ["invoice", "refund", "charged", "card", "receipt", "overdue"],
    "delivery": ["parcel", "courier", "late", "tracking", "address", "damaged"],
    "login": ["password", "locked", "reset", "account", "code", "email"],
}
FILLER = [f"word{number}" for number in range(2000)]
rng = np.random.default_rng(0)


def tickets(n_rows):
    topics = rng.choice(list(TOPICS), n_rows)
    words = [[*rng.choice(TOPICS[topic], 2), *rng.choice(FILLER, 12)] for topic in topics]
    return [" ".join(text) for text in words], topics


hasher = HashingVectorizer(n_features=2**18, alternate_sign=False, norm=None)
model = RandomForestClassifier(30, random_state=0)
new_texts, new_topics = tickets(500)
for size in (20, 80, 400, 1000):
    texts, topics = tickets(size)
    model.partial_fit(hasher.transform(texts), topics, classes=list(TOPICS))
    accuracy = model.score(hasher.transform(new_texts), new_topics)
    print(f"{model.n_samples_seen_:5} tickets: accuracy {accuracy:.3f}")
