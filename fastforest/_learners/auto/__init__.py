"""The learner that needs no tuning: a cross-validated blend of boosters and extra trees."""
