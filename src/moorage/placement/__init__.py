"""Pure decisions: values in, values out, with no clock, database or await.

Start at `place`, which takes an `inventory` and a `request`, and answers with `outcomes`.

    A fleet of hosts    survey, fit, match
    An elastic fleet    elastic, backends, upkeep
      on a cluster      clusters, cluster_survey, demands, berths
      in a cloud        clouds, cloud_survey, cloud_search
    All waiting runs    cycle, queue, draft, shares, preemption, reservation
    When room is free   outlook, timetable (of blocks), occupancy (of an elastic fleet)
    Lists of offers     offers, listing, cluster_offers, cloud_offers
    Sentences           explain, explain_*, advice, marks
"""
