type: task
name: report
after: [tune]
commands:
  - echo All six are done
