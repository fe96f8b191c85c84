sets:
  aws-destroying-verb: >-
    delete-* terminate-* purge-* deregister-image batch-delete-* force-delete-* schedule-key-deletion disable-key close-account
    remove-account-from-organization leave-organization release-address stop-logging admin-delete-user
  aws-routine-verb: delete-message delete-message-batch delete-tags delete-change-set terminate-session

tools:
  aws:
    aliases: awslocal awscli aws-cli
    values: --profile --region --output --query --endpoint-url --color --ca-bundle --cli-read-timeout --cli-connect-timeout --cli-binary-format --exclude --include
    dry_run: --dry-run --dryrun --generate-cli-skeleton help
  aws athena: &queries {language: sql, text: --query-string --sql}
  aws rds-data: *queries
  aws redshift-data: *queries
  s3cmd: {values: -c, dry_run: -n --dry-run}
  cdk: {values: --profile -a --app -c}

rules:
  - id: aws-delete
    message: This deletes an AWS resource, with any data in it.
    instead: Describe it first, and leave the deletion to its owner.
    match:
      - aws * <aws-destroying-verb>&!<aws-routine-verb>
      - cdk destroy
      - sam delete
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
    deny: ["aws s3 rm --recursive s3://logs", "aws s3 sync empty s3://assets --delete"]
    allow: ["aws s3 sync dist s3://assets", "aws s3 sync dist s3://assets --delete --dryrun"]
