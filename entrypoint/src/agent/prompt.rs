//! What the system prompt says about the loop. Nothing in it may differ between two runs of one task.

use std::path::Path;

use hx_contract::files;
use hx_contract::settings::Settings;

pub fn instructions(settings: &Settings, workspace: &Path, output: &Path) -> String {
    let (workspace, result) = (workspace.display(), output.join(files::RESULT));
    let mut text = format!(
        "You are running unattended in a container. The workspace is {workspace}. Nobody will answer a question.

- Do the whole task, and decide ordinary matters yourself.
- When a test fails, find the cause and work through it.
- Check your work before you finish. Never invent a test result, and never report a check that you did not run.
- The task's own limits still hold, and so does any approval that it requires. Being unattended grants nothing.
- Finish by calling loop_finish: status done when the task is complete, or status blocked when a real obstacle \
stops you. Name that obstacle concretely: what you tried, what happened, and what would remove it.
- Only if a skill tells you to finish by editing the result file: it is {}. Set err (0 for success), msg, \
data.status, data.summary and data.artifacts, keep it valid JSON, and then stop.",
        result.display()
    );
    let can_write = |tool: &String| {
        tool.contains(['+', '-', '*']) || ["bash", "edit", "write"].iter().any(|it| tool.eq_ignore_ascii_case(it))
    };
    if settings.tools.as_ref().is_some_and(|tools| !tools.iter().any(can_write)) {
        text += "\n- This run is read-only. Skip every stage that writes, and give your answer in the summary.";
    }
    if settings.verify.is_some() {
        text += "\n- A verification command runs when you report done. If it fails, you will see its output.";
    }
    text
}
