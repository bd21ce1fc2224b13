"""A small service: it answers JSON requests, learns their labels later, and keeps a checkpoint."""

import json
import tempfile
from pathlib import Path

import numpy as np

import skforest

EVENTS_PER_UPDATE = 50
UPDATES_PER_CHECKPOINT = 10


class Service:
    def __init__(self, checkpoint):
        self.checkpoint, self.model = checkpoint, skforest.load(checkpoint)
        self.unlabelled, self.labelled, self.n_updates = {}, [], 0

    def on_request(self, body):
        """The chance of fraud. The id is taken out, as `partial_fit` would learn it as a column."""
        event = json.loads(body)
        self.unlabelled[event.pop("id")] = event
        return self.model.predict_proba(event)[0, 1]

    def on_label(self, event_id, is_fraud):
        if event_id in self.unlabelled:  # or else it was asked about before a restart
            self.labelled.append((self.unlabelled.pop(event_id), is_fraud))
        if len(self.labelled) == EVENTS_PER_UPDATE:
            events, labels = zip(*self.labelled, strict=True)
            self.model.partial_fit(events, labels)
            self.labelled, self.n_updates = [], self.n_updates + 1
            if self.n_updates % UPDATES_PER_CHECKPOINT == 0:
                skforest.save(self.model, self.checkpoint)


rng = np.random.default_rng(0)


def payment(number):
    """Some payments have no country. From number 1,000 on, some come from a new device."""
    event = {"amount": round(rng.exponential(50), 2)}
    if rng.random() < 0.9:
        event["country"] = str(rng.choice(["NO", "PE", "IN"]))
    if number >= 1000:
        event["new_device"] = bool(rng.random() < 0.2)
    return event, event["amount"] > 120 or event.get("new_device", False)


def serve(service, numbers, delay=100):
    """Each label comes `delay` requests later. Returns the share of right answers."""
    labels, hits = {}, []
    for number in numbers:
        event, labels[number] = payment(number)
        hits.append(
            (service.on_request(json.dumps({"id": number, **event})) > 0.5) == labels[number]
        )
        if number - delay in labels:
            service.on_label(number - delay, labels.pop(number - delay))
    return np.mean(hits)


with tempfile.TemporaryDirectory() as folder:
    checkpoint = Path(folder, "fraud.skf")
    events, labels = zip(*map(payment, range(500)), strict=True)
    model = skforest.BoostedTreesClassifier(n_estimators=50, label_delay=100, random_state=0)
    skforest.save(model.partial_fit(events, labels, classes=[False, True]), checkpoint)

    print(f"Accuracy {serve(Service(checkpoint), range(500, 4000)):.3f}")
    restarted = Service(checkpoint)
    print("The checkpoint has the columns", restarted.model.feature_names_in_.tolist())
    print(f"And after the restart: accuracy {serve(restarted, range(4000, 5000)):.3f}")
