# python -m clue_ft report outputs --board glue-zh
name: glue-zh
test_version: "1.1"
tasks: [chnsenticorp, stsb, cws, pos, cmnli, cmrc]
note: GLUE-ZH has no official version and no leaderboard. These six tasks and their mean are clue_ft's own definition.
