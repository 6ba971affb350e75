"""Boosted trees and forests, grown by xgboost from our own gradients."""
