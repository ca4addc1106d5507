"""Which views a newcomer should start with, and which only serve cogpath itself."""

from warehouse.schema.declarations import Relation

START_HERE = {
    "runs": "What has been ingested, and what is current?",
    "findings": "What should I know before I trust a run?",
    "attribute_mastery": "What share of students has mastered each skill?",
    "learning_order": "In which order are the skills learnt?",
    "levels": "What are the levels, and how many students are at each?",
    "students": "Who sat the exam, and in which groups?",
    "knowledge_states": "What are each student's total, level and next skill?",
    "student_mastery": "Which skills has each student mastered?",
    "group_mastery": "How do schools and other groups compare?",
    "item_statistics": "How hard is each item, and does it discriminate?",
    "attribute_reliability": "How often is a verdict right?",
    "cohort_changes": "What changed from year to year?",
}
INTERNAL = {  # each with the view that gives the same for people
    "ahm_network": "ahm_mastery",
    "answer_codes": "student_answers",
    "declared_anchors": "anchor_items",
    "item_marks": "responses",
    "level_cuts": "levels",
    "pathway_routes": "pathway_steps",
    "pattern_ahm": "ahm_mastery",
    "pattern_hci": "ahm_fit",
    "pattern_levels": "knowledge_states",
    "pattern_mastery": "student_mastery",
    "pattern_states": "knowledge_states",
    "patterns": "responses",
    "scripts": "student_answers",
    "state_counts": "pathway_states",
    "step_support": "pathway_steps",
    "validation_suites": "validations",
}


def description(relation: Relation) -> str:
    if question := START_HERE.get(relation.name):
        return f"Start here: {question} {relation.grain}"
    if other := INTERNAL.get(relation.name):
        return f"Internal: use `{other}`. {relation.grain}"
    return relation.grain
