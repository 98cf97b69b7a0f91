from onmt_npmi.objectives import Objective, Weighting


class Target(Objective):
    language_models = ("target",)

    def forward(self, batch):
        return Weighting(weights=batch.target_mask.float())


class Both(Target):
    language_models = ("source", "target")
