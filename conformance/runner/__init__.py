"""One whole run, from the plan to the verdict. Start at `plan.prepare` and `engine.execute`."""
