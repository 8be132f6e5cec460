# The discriminator's four settings. The first trial has the paper's values.
gan.lambda_: {low: 0.01, high: 10, log: true, first: 1}
gan.tau: {low: 0.125, high: 2, log: true, first: 0.5}
gan.alpha: {low: 0, high: 0.4, points: 5, first: 0.1}
gan.middle_size: {choices: [64, 128, 200, 256, 384], first: 200}
