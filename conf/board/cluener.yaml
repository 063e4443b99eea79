# python -m clue_ft submit outputs --board cluener
name: cluener
test_version: "1.1"
tasks: [cluener]
