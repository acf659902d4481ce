"""The rewards for multiple-choice and math answers."""
