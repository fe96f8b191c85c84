sets:
  aws-destroying-verb: >-
    delete-* terminate-* purge-* deregister-image batch-delete-* force-delete-* schedule-key-deletion disable-key close-account
    remove-account-from-organization leave-organization release-address release-hosts admin-delete-user bulk-delete* detach-and-delete-*
    deprovision-* dispose-* rebuild-environment rebuild-workspaces backtrack-db-cluster remove-from-global-cluster revoke-certificate
    deregister-cluster stop-logging stop-configuration-recorder disable-security-hub
  aws-routine-verb: delete-message delete-message-batch delete-tags delete-*-tagging delete-change-set terminate-session

tools:
  aws:
    aliases: awslocal awscli aws-cli
    values: --profile --region --output --query --endpoint-url --color --ca-bundle --cli-read-timeout --cli-connect-timeout --cli-binary-format --exclude --include --desired-count --desired-capacity --max-size --scaling-config --reserved-concurrent-executions --change-batch --parameters
    dry_run: --dry-run --dryrun --generate-cli-skeleton help
  aws athena: &queries {language: sql, text: --query-string --sql --sqls --statement}
  aws rds-data: *queries
  aws redshift-data: *queries
  aws dynamodb: *queries
  aws ecs: {language: shell, remote: true, text: --command}
  rclone: {dry_run: -n --dry-run}
  s3cmd: {aliases: s5cmd, values: -c, dry_run: -n --dry-run}
  cdk: {values: --profile -a --app -c}

rules:
  - id: aws-delete
    message: This deletes an AWS resource, with any data in it.
    instead: Describe it first, and leave the deletion to its owner.
    match:
      - aws * <aws-destroying-verb>&!<aws-routine-verb>
      - cdk destroy
      - sam|amplify delete
      - serverless|sls|sst remove
      - eb terminate
      - aws-nuke --no-dry-run
      - aws ec2 cancel-spot-fleet-requests --terminate-instances
      - aws route53 --change-batch=*"DELETE"*|*Action=DELETE*
      - code:call delete_bucket|delete_objects|delete_table|delete_stack|delete_db_*|delete_cluster|terminate_instances|purge_queue
    deny: [aws eks delete-cluster --name prod, aws --output json sqs purge-queue --queue-url q, aws ec2 terminate-instances --no-dry-run --instance-ids i-1]
    allow: [aws sqs delete-message --queue-url q, aws iam delete-user help, aws ec2 describe-volumes]

  - id: aws-delete-objects
    message: This deletes objects or buckets from S3.
    instead: Preview with --dryrun, and leave the deletion to the bucket's owner.
    match:
      - aws s3 rm|rb
      - aws s3 sync --delete ... s3://* $
      - aws s3 mv --recursive s3://*
      - s3cmd rm|del|rb
      - rclone purge|delete *:*
    deny: ["aws s3 rm --recursive s3://logs", "aws s3 sync empty s3://assets --delete"]
    allow: ["aws s3 sync dist s3://assets", "aws s3 sync dist s3://assets --delete --dryrun"]

  - id: aws-scale-to-zero
    message: This takes running workloads away.
    instead: Roll the deployment, and leave the rest to an operator.
    match:
      - aws * update-*|set-*|put-* --desired-count|--desired-capacity|--max-size|--reserved-concurrent-executions=0
      - aws eks update-nodegroup-config --scaling-config=*desiredSize=0*
    deny: [aws autoscaling set-desired-capacity --auto-scaling-group-name web --desired-capacity 0]
    allow: [aws ecs update-service --service api --desired-count 2, aws ecs create-service --desired-count 0]
