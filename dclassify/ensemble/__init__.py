"""Models made of other models: bagging, boosting and integration."""
