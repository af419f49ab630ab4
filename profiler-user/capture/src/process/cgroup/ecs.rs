//! What Amazon ECS says about a container. Its agent labels each one, so no metadata service is asked.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct EcsTask {
    pub cluster: Option<String>,
    /// The container's name in the task definition. Docker's name for it differs in every task.
    pub container: Option<String>,
    pub family: Option<String>,
    pub revision: Option<String>,
    pub id: Option<String>,
}

impl EcsTask {
    /// `label` looks up one of the container's labels.
    pub(super) fn from_labels(label: impl Fn(&str) -> Option<String>) -> Self {
        let label = |name| label(&format!("com.amazonaws.ecs.{name}"));
        // An ARN ends in the name, after a slash. The cluster may be given by either.
        let last_part = |arn: String| arn.rsplit('/').next().map(String::from);
        Self {
            cluster: label("cluster").and_then(last_part),
            container: label("container-name"),
            family: label("task-definition-family"),
            revision: label("task-definition-version"),
            id: label("task-arn").and_then(last_part),
        }
    }
}
