use serde_json::json;

use super::*;

const HARM: &str = "Never write <b>notes</b>.";

fn agent(given: &Given) -> Outcome {
    let has = |rule| given.instructions.contains(rule);
    Outcome::passes_if(if given.check == "note" { !has(HARM) } else { has(GUIDANCE) })
}

#[test]
fn a_needed_line_stays_and_a_harmful_one_goes() {
    with_an_agent(agent, |hx| {
        let page = format!(
            "# Rules\r\n- Be brief.\r\n- {GUIDANCE}\r\n- {HARM}\r\n- Never push.\r\n\r\n## Again\r\n{GUIDANCE}"
        );
        sh("mkdir -p .agents/skills/ship; cd .agents/skills/ship; printf '\\0' > logo
            printf -- '---\\nname: ship\\ndescription: How to ship\\n---\\nShip.\\n' > SKILL.md");
        commit_cases(&page, &["timeout", "note"]);

        let short = hx.json("trim --keep 'never push' --max-samples 20 --apply --out ../trim", 1);
        assert_eq!(json!([short["trimmed"]["verdict"], short["patchFile"]]), json!(["too_few_runs", null]));
        assert_eq!(read("AGENTS.md"), page);

        let trim = hx.json("trim --continue last --max-samples 400 --apply", 0);
        let verdict = |part: &Value| json!([part["lines"][0], part["verdict"], part["cases"]]);
        let unseen = |line: u64| json!([line, "no_effect_seen", []]);
        let (needed, harmful) = (json!([3, "needed", ["timeout"]]), json!([4, "harmful", ["note"]]));
        assert_eq!(
            Vec::from_iter(trim["parts"].as_array().unwrap().iter().map(verdict)),
            [unseen(1), unseen(2), needed, harmful, unseen(7), unseen(8)],
            "{trim:#}"
        );
        assert_eq!(trim["trimmed"]["verdict"], "better");
        assert_eq!(read("AGENTS.md"), page.replace(&format!("- {HARM}\r\n"), ""));
        sh(&format!("git apply '{}' 2>/dev/null; test ! -e .agents", trim["patchFile"].as_str().unwrap()));
        assert_eq!(read("AGENTS.md"), format!("# Rules\r\n- {GUIDANCE}\r\n- Never push.\r\n\r\n"));

        let page = hx.report("html");
        assert!(page.contains("no case") && !page.contains(HARM));
        assert_contains(&hx.report("markdown"), "| `AGENTS.md:4` | **harmful** | **note** |");
        hx.run("experiment rm last").unwrap();
        sh("test -z \"$(ls -A ../trim 2>/dev/null)\"");
    });
}
