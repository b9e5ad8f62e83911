format: 1
name: database-operator
domain: example.com
