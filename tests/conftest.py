pytest_plugins = ["tests.rigs.browser", "tests.rigs.docker", "tests.rigs.gpu", "tests.rigs.homes", "tests.rigs.runners"]
