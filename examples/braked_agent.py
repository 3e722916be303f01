"""An agent whose loop has no limit of its own: brakes end it after two rejections, or when its budget is spent."""

from shop import CITATION, CORRECTION, Conversation

import spinwatch.auto


def find_item() -> str:
    conversation = Conversation()
    with spinwatch.run("shop-assistant", version="braked", max_rejections=2, max_tokens=50_000):
        while CITATION not in (answer := conversation.next_answer()):
            if not spinwatch.may_reject():
                return f"Unverified: {answer}"
            spinwatch.record_guard("cites_the_item", "reject", reason=CORRECTION)
            conversation.say(f"{CORRECTION} Try again.")
        spinwatch.record_guard("cites_the_item", "pass")
        return answer


if __name__ == "__main__":
    try:
        print(find_item())
    except spinwatch.Stopped as stopped:
        raise SystemExit(stopped.reason) from None
