import xgboost
from nvflare.app_opt.xgboost.data_loader import XGBDataLoader
from sklearn.datasets import load_breast_cancer


class Tumours(XGBDataLoader):
    def __init__(self, first):
        self.first = first

    def load_data(self):
        features, labels = load_breast_cancer(return_X_y=True)
        own = slice(self.first, self.first + 180)
        return xgboost.DMatrix(features[own], labels[own]), xgboost.DMatrix(features[:180], labels[:180])
