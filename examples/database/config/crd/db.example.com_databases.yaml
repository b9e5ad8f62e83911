---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: databases.db.example.com
spec:
  group: db.example.com
  names:
    kind: Database
    listKind: DatabaseList
    plural: databases
    shortNames:
    - db
    singular: database
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.version
      name: Version
      type: string
    - jsonPath: .spec.members
      name: Desired
      type: integer
    - jsonPath: .status.members
      name: Members
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A Database is a PostgreSQL primary with streaming replicas.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: DatabaseSpec is what the user asks for.
            properties:
              backup:
                description: |-
                  Backup says when to take backups, and how many to keep. They go in the
                  PersistentVolumeClaim NAME-backups, which outlives the Database.
                properties:
                  keep:
                    description: Keep is how many backups to keep. If unset, it is
                      3.
                    format: int32
                    maximum: 100
                    minimum: 1
                    type: integer
                  schedule:
                    description: |-
                      Schedule is in cron's format and in UTC, such as "0 3 * * *" or "@daily".
                      Without it, a backup is taken only before an upgrade.
                    maxLength: 100
                    type: string
                type: object
              config:
                description: |-
                  Config names a ConfigMap of PostgreSQL settings, such as work_mem: 16MB.
                  A change to them restarts the members one by one.
                maxLength: 253
                pattern: ^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$
                type: string
              failoverAfterSeconds:
                description: |-
                  FailoverAfterSeconds is how long the primary may be unready before a
                  replica takes its place. If unset, it is 30.
                format: int32
                minimum: 1
                type: integer
              members:
                default: 1
                description: 'Members is the number of servers: one primary, and the
                  rest replicas.'
                format: int32
                maximum: 5
                minimum: 1
                type: integer
              restore:
                description: Restore starts the Database from a backup. It cannot
                  change.
                properties:
                  backup:
                    description: Backup is a name from that Database's status.backups.
                      If unset, it is the newest.
                    pattern: ^[a-z][-a-z0-9]{0,62}$
                    type: string
                  database:
                    description: Database is the one that took the backup. It need
                      not exist any more.
                    pattern: ^[a-z][-a-z0-9]{0,51}$
                    type: string
                required:
                - database
                type: object
              storage:
                anyOf:
                - type: integer
                - type: string
                default: 1Gi
                description: Storage is the size of each member's volume. It cannot
                  change.
                pattern: ^(\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))(([KMGTPE]i)|[numkMGTPE]|([eE](\+|-)?(([0-9]+(\.[0-9]*)?)|(\.[0-9]+))))?$
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be at least 1Gi
                  rule: quantity(string(self)).compareTo(quantity('1Gi')) >= 0
                - message: cannot change; resize the PersistentVolumeClaims instead
                  rule: quantity(string(self)) == quantity(string(oldSelf))
              version:
                default: "17.6"
                description: |-
                  Version is PostgreSQL's, as "MAJOR.MINOR". The webhook completes "MAJOR".
                  Raising the minor takes a backup, and then restarts the members one by one.
                  The major cannot change, and the minor cannot go back.
                pattern: ^1[5-8]\.[1-9]?[0-9]$
                type: string
            type: object
          status:
            default:
              observedGeneration: -1
            description: DatabaseStatus is what the operator last saw, and how far
              its operations have come.
            properties:
              backups:
                description: Backups are those that this Database has taken and still
                  keeps, oldest first.
                items:
                  description: A Backup is a verified copy of the data.
                  properties:
                    completionTime:
                      description: CompletionTime is when the copy was whole.
                      format: date-time
                      type: string
                    name:
                      description: Name is for spec.restore.backup.
                      type: string
                    version:
                      description: Version is that of the PostgreSQL that was copied.
                      type: string
                  required:
                  - name
                  - version
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: |-
                  Conditions holds Ready and, unless that is true, one that says why not.
                  BackedUp says how the last backup ended.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              failedBackup:
                description: FailedBackup names the Job of the last backup, if that
                  failed.
                type: string
              failover:
                description: Failover is the change of primary that is under way.
                properties:
                  from:
                    description: From is the ordinal of the old primary.
                    format: int32
                    type: integer
                  step:
                    description: Step is how far it has come.
                    enum:
                    - Fencing
                    - Promoting
                    type: string
                  to:
                    description: To is the ordinal of the new primary.
                    format: int32
                    type: integer
                required:
                - step
                type: object
              lastScheduleTime:
                description: LastScheduleTime is when the schedule last started a
                  backup.
                format: date-time
                type: string
              members:
                description: Members is the number of servers that accept connections.
                format: int32
                type: integer
              observedGeneration:
                description: ObservedGeneration is the generation of the spec that
                  this status describes.
                format: int64
                type: integer
              primary:
                description: |-
                  Primary is the host that accepts writes, and is empty during a failover. The
                  password of its user "postgres" is in the Secret with the Database's name.
                type: string
              primaryMember:
                description: PrimaryMember is the ordinal of the member that was last
                  made the primary.
                format: int32
                maximum: 4
                minimum: 0
                type: integer
              runningBackup:
                description: RunningBackup is the backup that is under way.
                properties:
                  name:
                    description: Name is that of the backup and of its Job.
                    type: string
                  replaces:
                    description: Replaces names the backups to delete once this one
                      is whole.
                    items:
                      type: string
                    type: array
                    x-kubernetes-list-type: atomic
                  upgradeTo:
                    description: UpgradeTo is the version that waits for this backup,
                      if any does.
                    type: string
                required:
                - name
                type: object
              term:
                description: Term counts the changes of primary.
                format: int32
                minimum: 0
                type: integer
              version:
                description: |-
                  Version is what the members are told to run. It follows spec.version once
                  a backup has been taken.
                type: string
            type: object
        type: object
        x-kubernetes-validations:
        - message: the name is also a Service's and a StatefulSet's, so it must start
            with a letter, have no dots, and be at most 52 characters
          rule: self.metadata.name.matches('^[a-z][-a-z0-9]{0,51}$')
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.members
        statusReplicasPath: .status.members
      status: {}
