"""An agent with a guard. Run it with each kind of correction to see what editing the system prompt costs."""

import argparse

from shop import CITATION, CORRECTION, Conversation

import spinwatch.auto

MAX_ATTEMPTS = 4


@spinwatch.guard
def cites_the_item(answer: str) -> bool:
    return CITATION in answer


def find_item(corrections: str = "append") -> str | None:
    conversation = Conversation()
    with spinwatch.run("shop-assistant", version=corrections):
        for _ in range(MAX_ATTEMPTS):
            answer = conversation.next_answer()
            if cites_the_item(answer):
                return answer
            if corrections == "edit":
                conversation.system += f"\n{CORRECTION}"  # the server must now read all that follows again
                conversation.say("Try again.")
            else:
                conversation.say(f"{CORRECTION} Try again.")
    return None


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corrections", choices=["edit", "append"], default="append")
    print(find_item(parser.parse_args().corrections) or f"Gave up after {MAX_ATTEMPTS} attempts.")
