# moorage apply -f prepare.dstack.yml -f tune.dstack.yml -f report.dstack.yml
type: task
name: prepare
commands:
  - echo Preparing the data
