"""Three hospitals learn to tell malignant from benign tumours. Run it with `python job.py`."""

import argparse

from nvflare.app_common.np.recipes.fedavg import NumpyFedAvgRecipe
from nvflare.recipe import SimEnv

FEATURES = 30


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--n_clients", type=int, default=3)
    parser.add_argument("--num_rounds", type=int, default=3)
    parser.add_argument("--local_epochs", type=int, default=1)
    parser.add_argument("--lr", type=float, default=0.05)
    args = parser.parse_args()

    recipe = NumpyFedAvgRecipe(
        name="tumours",
        min_clients=args.n_clients,
        num_rounds=args.num_rounds,
        model=[0.0] * (FEATURES + 1),
        train_script="client.py",
        train_args=f"--sites {args.n_clients} --local_epochs {args.local_epochs} --lr {args.lr}",
        key_metric="accuracy",
    )
    run = recipe.execute(SimEnv(num_clients=args.n_clients))
    print("The result is in", run.get_result())


if __name__ == "__main__":
    main()
