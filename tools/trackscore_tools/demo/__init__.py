"""Made-up rows and answers, for the demo, the benchmark and the tests."""
