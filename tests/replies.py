import json


def refusal(response):
    """(status, code)"""
    return response.status_code, response.json()["error"]["code"]


def message(response):
    return response.json()["error"]["message"]


def all_pages(api, url, **params):
    page = api.get(url, params=params).raise_for_status().json()
    results = page["results"]
    while page["next"]:
        page = api.get(page["next"]).raise_for_status().json()
        results += page["results"]
    return results


def server_sent_events(response):
    event = {}
    for line in response.iter_lines():
        name, _, value = line.partition(": ")
        if name:
            event[name] = json.loads(value) if name == "data" else value
        elif event:
            yield event
            event = {}
