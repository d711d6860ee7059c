"""One hospital: logistic regression on its share of scikit-learn's Wisconsin breast cancer table."""

import argparse

import numpy as np
import nvflare.client as flare
from sklearn.datasets import load_breast_cancer


def load_data(site, sites):
    """This site's training, validation and test rows, each as (features, labels)."""
    features, labels = load_breast_cancer(return_X_y=True)
    features = np.column_stack([features / features.max(axis=0), np.ones(len(labels))])
    rows = np.random.default_rng(0).permutation(len(labels))[site::sites]
    parts = np.split(rows, [len(rows) // 2, len(rows) * 3 // 4])
    features[:, :-1] -= features[parts[0], :-1].mean(axis=0)
    return [(features[part], labels[part]) for part in parts]


def accuracy(weights, data):
    features, labels = data
    return float(np.mean((features @ weights > 0) == labels))


def train(weights, data, args, rng):
    features, labels = data
    velocity = np.zeros_like(weights)
    for _ in range(args.local_epochs):
        order = rng.permutation(len(labels))
        for start in range(0, len(order), args.batch_size):
            batch = order[start : start + args.batch_size]
            predicted = 0.5 + 0.5 * np.tanh(features[batch] @ weights / 2)
            gradient = features[batch].T @ (predicted - labels[batch]) / len(batch)
            velocity = args.momentum * velocity + gradient + args.weight_decay * weights
            weights = weights - args.lr * velocity
    return weights


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--sites", type=int, default=3)
    parser.add_argument("--local_epochs", type=int, default=1)
    parser.add_argument("--lr", type=float, default=0.05)
    parser.add_argument("--momentum", type=float, default=0.0)
    parser.add_argument("--weight_decay", type=float, default=0.001)
    parser.add_argument("--batch_size", type=int, default=16)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()

    flare.init()
    site = int(flare.get_site_name().rpartition("-")[2]) - 1
    training, validation, test = load_data(site, args.sites)
    rng = np.random.default_rng([args.seed, site])
    while flare.is_running():
        weights = flare.receive().params["numpy_key"]
        metrics = {"accuracy": accuracy(weights, validation), "test_accuracy": accuracy(weights, test)}
        weights = train(weights, training, args, rng)
        meta = {"NUM_STEPS_CURRENT_ROUND": len(training[1])}
        flare.send(flare.FLModel(params={"numpy_key": weights}, metrics=metrics, meta=meta))


if __name__ == "__main__":
    main()
