"""Learns its way out of a maze, with a q_learning model on a learnd server.

Usage: python maze.py [HOST:PORT] [MODEL]
"""

import sys

import learnd
import pandas as pd

MAZE = [
    "#########",
    "#S..#...#",
    "#.#.#.#.#",
    "#.#...#.#",
    "#.#####.#",
    "#...#..E#",
    "#########",
]
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
START = (1, 1)
WALKERS = 32
ROUNDS = 200
Place = tuple[int, int]


def move(place: Place, action: str) -> Place:
    row, column = place[0] + MOVES[action][0], place[1] + MOVES[action][1]
    return place if MAZE[row][column] == "#" else (row, column)


def is_exit(place: Place) -> bool:
    return MAZE[place[0]][place[1]] == "E"


def name(place: Place) -> str:
    return f"{place[0]}:{place[1]}"


def learn(client: learnd.Client, model: str) -> None:
    """Every walker takes a step, the model learns those steps, and it then chooses the next."""
    # The maze never changes, so one visit tells all that there is to know of a step.
    parameters = {"actions": ",".join(MOVES), "learning_rate": 1}
    places, actions = [START] * WALKERS, ["down"] * WALKERS
    for _ in range(ROUNDS):
        reached = list(map(move, places, actions))
        steps = {
            "state": list(map(name, places)),
            "action": actions,
            "reward": -1,
            "next_state": list(map(name, reached)),
            "done": list(map(is_exit, reached)),
        }
        client.stream(model, pd.DataFrame(steps), learner="q_learning", parameters=parameters)
        places = [START if is_exit(place) else place for place in reached]
        states = pd.DataFrame({"state": list(map(name, places))})
        actions = list(client.predict(model, states)["action"])


def way_out(client: learnd.Client, model: str) -> list[str]:
    place, actions = START, list[str]()
    while not is_exit(place):
        if len(actions) > len("".join(MAZE)):
            sys.exit("It has not found the way yet; run this again to go on learning.")
        answer = client.predict(model, pd.DataFrame({"state": [name(place)]}))
        actions.append(answer["best_action"][0])
        place = move(place, actions[-1])
    return actions


def main(address: str = "127.0.0.1:7070", model: str = "maze") -> None:
    with learnd.Client(address) as client:
        learn(client, model)
        actions = way_out(client, model)
    print(f"Out in {len(actions)} steps: {' '.join(actions)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
