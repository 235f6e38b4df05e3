"""One line on each metric, for a reader who has not seen it before."""

import re

from vlmeval.languages import tr
from vlmeval.scoring.metrics import OFFICIAL

_SHARE_RIGHT = "The share of items answered rightly."
EXPLANATIONS = {
    "acc": _SHARE_RIGHT,
    "accuracy": _SHARE_RIGHT,
    "acc_norm": "The share right when each choice's likelihood is divided by its length.",
    "acc_per_token": "The share of pairs in which the better text is likelier for each token.",
    "margin": "How much likelier the chosen reply is than the rejected one, in nats.",
    "gold_prob": "The right choice's share of the probability. It moves before accuracy does.",
    "gold_bpb": "Bits per byte of the right answer. Lower is better.",
    "loss": "Nats per token, as a trainer prints it. Lower is better.",
    "label_accuracy": "The share of rows in which the model's own reply gives the label.",
    "token_accuracy": "The share of tokens that were the model's first choice.",
    "bits_per_byte": "Bits needed for each byte of text. Lower is better, and it compares across tokenizers.",
    "perplexity": "How unexpected the right word is. Lower is better.",
    "token_perplexity": "Among how many tokens the model hesitates. It depends on the tokenizer.",
    "word_perplexity": "Perplexity for each word between spaces. Lower is better.",
    "byte_perplexity": "Perplexity for each byte. Lower is better.",
    "match": "The share of replies that give the answer, alone or in a sentence.",
    "exact_match": "The share of replies that are just the answer.",
    "contains": "The share of replies that hold the answer.",
    "keywords": "The share of the keywords that a reply holds.",
    "all_keywords": "The share of replies that hold every keyword.",
    "precision": "Of the items answered yes, the share that were yes.",
    "recall": "Of the items that were yes, the share answered yes.",
    "f1": "The harmonic mean of precision and recall.",
    "yes_ratio": "The share of replies that say yes. Far above the data's share, it shows a habit.",
    "circular_acc": "The share of questions answered rightly in every rotation of their options.",
    "pair_accuracy": "The share of pictures with both questions right.",
    "figure_accuracy": "The share of figures with every question right.",
    "question_accuracy": "The share of questions right on every version of their figure.",
    "points": "Accuracy plus pair accuracy, out of 200.",
    "perception": "The points of the ten perception subtasks, summed.",
    "cognition": "The points of the four cognition subtasks, summed.",
    "vqa_accuracy": "Agreement with people's answers. Three who agree give full credit.",
    "anls": "Similarity to the answer by edit distance. Under one half counts as zero.",
    "relaxed_accuracy": "The share right, where a number may be 5% off.",
    "cer": "Edits needed for each character of the true text. Lower is better.",
    "wer": "Edits needed for each word of the true text. Lower is better.",
    "cider": "Agreement with people's captions, giving rare words more weight.",
    "bleu": "The overlap of runs of words with people's captions.",
    "rouge_l": "The longest sequence of words shared with the reference. It is an overlap, and no accuracy.",
    "meteor": "The overlap with people's captions, allowing stems and synonyms.",
    "chair_s": "The share of descriptions that name an absent object. Lower is better.",
    "chair_i": "The share of named objects that are absent. Lower is better.",
    "length": "Words in a description.",
    "json_equal": "The share of replies that are the same JSON as the answer.",
    "json_valid": "The share of replies that are valid JSON.",
    "json_fields": "The share of the answer's fields that are right.",
    "tool_calls": "The share of replies that make just the wanted calls.",
    "well_formed": "The share of calls that can be parsed.",
    "right_name": "The share of wanted calls that name the right tool.",
    "needless_calls": "How often a tool is called where none is wanted. Lower is better.",
    "prompt_level_strict_acc": "The share of replies that follow all their instructions.",
    "inst_level_strict_acc": "The share of instructions followed. The `followed` rows give it for each kind.",
    "prompt_level_loose_acc": "All followed, if a first or last line or Markdown's asterisks may be left out.",
    "inst_level_loose_acc": "The share of instructions followed, with the same leniency.",
    "judge_score": "A judging model's grade, from 1 to 10. An unread verdict is left out.",
    "judge_score_of_read": "The same grade, without the items that failed.",
    "judge_unreadable": "The share of verdicts that could not be read.",
    "judge_length_correlation": "How far the grade follows the reply's length.",
    "pass@": "The chance that at least one of so many replies is right.",
    "greedy_pass@": "The share of items whose greedy reply is right.",
    "majority_vote": "The share right when the commonest sampled answer is taken.",
    "best_of_n": "The share right when the verifier picks among the sampled replies.",
    "reply_length": "Characters in a reply.",
    "ended": "The share of replies that ended by themselves.",
    "loops": "The share of replies that end in a loop. Lower is better.",
}


def explain(metric: str) -> str:
    """Empty for a metric of another pack."""
    if metric.startswith(OFFICIAL):
        return tr("The same by the benchmark's published rule. Quote this one against papers.")
    name, _, pipeline = metric.removesuffix("_by_item").partition(",")
    if pipeline:
        return tr("The share right, with the answer taken by lm-eval's filter {filter}.", filter=pipeline)
    kind = re.sub(r"(?<=@)\d+$|(?<=bleu)_\d$", "", name)
    return tr(EXPLANATIONS[kind]) if kind in EXPLANATIONS else ""
