"""A forest learns handwritten digits chunk by chunk, and gets better as it goes."""

from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from skforest import RandomForestClassifier

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
model = RandomForestClassifier(random_state=0)
for start in range(0, len(y), 150):
    chunk = slice(start, start + 150)
    model.partial_fit(X[chunk], y[chunk], classes=range(10))
    print(f"{model.n_samples_seen_:5} rows: accuracy {model.score(X_test, y_test):.3f}")
