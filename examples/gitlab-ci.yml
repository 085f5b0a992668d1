# Copy this job into .gitlab-ci.yml, and set the variable EVALKIT_SOURCE to what pip installs evalkit from.
evalkit:
  image: python:3.12
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  variables:
    GIT_DEPTH: "0"
  script:
    # Install your agent's own requirements here too.
    - pip install "$EVALKIT_SOURCE"
    # A merge request is held to its base's baseline, unless it has the label "new-baseline".
    - case ",$CI_MERGE_REQUEST_LABELS," in *,new-baseline,*) CHANGE=yes ;; esac
    - >-
      evalkit score --baseline-ref "${CI_MERGE_REQUEST_DIFF_BASE_SHA:-HEAD}"
      ${CHANGE:+--allow-baseline-change} --junit junit.xml --markdown summary.md
  artifacts:
    when: always
    paths: [summary.md]
    reports:
      junit: junit.xml
