# promtool test rules deploy/rules.test.yml
rule_files: [rules.yml]
evaluation_interval: 15s

tests:
  - name: crowding is held, does not flap, and clears below 0.85
    interval: 15s
    input_series:
      - &zone {series: 'densecount_zone_info{camera="c", zone="z", kind="platform"}', values: 1x80}
      - series: densecount_crowding_ratio{camera="c", zone="z"}
        values: 1.2 1.2 0.9 1.1 1.1 1.1 0.9 1.1 0.86 0.84 0.99x10
    alert_rule_test:
      - {eval_time: 30s, alertname: Crowding}
      - {eval_time: 60s, alertname: Crowding}
      - eval_time: 75s
        alertname: Crowding
        exp_alerts: &crowding
          - exp_labels: {camera: c, zone: z, severity: critical}
            exp_annotations: {summary: "c, z: crowded past its alert level"}
      - {eval_time: 90s, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 120s, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 135s, alertname: Crowding}
      - {eval_time: 4m, alertname: Crowding}

  - name: a local crush is raised above 5 and cleared below 4
    interval: 15s
    input_series:
      - *zone
      - series: densecount_peak_people_per_square_meter{camera="c", zone="z"}
        values: 6 4.5 5.5 5.5 4.1 3.9
    alert_rule_test:
      - {eval_time: 30s, alertname: LocalCrush}
      - eval_time: 60s
        alertname: LocalCrush
        exp_alerts: &crush
          - exp_labels: {camera: c, zone: z, severity: critical}
            exp_annotations: {summary: "c, z: over 5 people a square metre in one spot"}
      - {eval_time: 75s, alertname: LocalCrush}

  - name: a camera that dies in a crush is no all-clear
    interval: 15s
    input_series:
      - *zone
      - {series: 'densecount_crowding_ratio{camera="c", zone="z"}', values: 2x3 stale _x70 0.2x5}
      - series: densecount_peak_people_per_square_meter{camera="c", zone="z"}
        values: 6x3 stale _x70 1x5
    alert_rule_test:
      - {eval_time: 18m, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 18m, alertname: LocalCrush, exp_alerts: *crush}
      - {eval_time: 19m, alertname: Crowding}
      - {eval_time: 19m, alertname: LocalCrush}

  - name: nor is a service that dies
    interval: 15s
    input_series:
      - {series: 'up{job="densecount", instance="a"}', values: 1x3 0x80}
      - &gone {series: 'densecount_zone_info{camera="c", zone="z"}', values: 1x3 stale}
      - &ratio {series: 'densecount_crowding_ratio{camera="c", zone="z"}', values: 2x3 stale}
      - &peak
        series: densecount_peak_people_per_square_meter{camera="c", zone="z"}
        values: 6x3 stale
    alert_rule_test:
      - {eval_time: 20m, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 90s, alertname: ServiceDown}
      - eval_time: 2m
        alertname: ServiceDown
        exp_alerts:
          - exp_labels: {job: densecount, instance: a, severity: critical}
            exp_annotations: &down {summary: "The service is down, or refuses Prometheus's API key"}

  - name: a zone that is removed resolves
    interval: 15s
    input_series:
      - {series: 'up{job="densecount", instance="a"}', values: 1x40}
      - *gone
      - *ratio
      - *peak
    alert_rule_test:
      - {eval_time: 5m, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 6m, alertname: Crowding}
      - {eval_time: 6m, alertname: LocalCrush}
      - {eval_time: 6m, alertname: ServiceDown}

  - name: so does one that loses its area
    interval: 15s
    input_series:
      - *zone
      - *ratio
      - *peak
      - {series: 'densecount_objects{camera="c", zone="z", model="people"}', values: 90x10}
    alert_rule_test:
      - {eval_time: 45s, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 60s, alertname: Crowding}
      - {eval_time: 60s, alertname: LocalCrush}

  - name: a lasting fault fires, even one that wavers; a passing one does not
    interval: 15s
    input_series:
      - {series: 'densecount_camera_fault{camera="passing", fault="dark"}', values: 1 1 1 0x20}
      - {series: 'densecount_camera_fault{camera="c", fault="dark"}', values: 1 0 1 0 1 0 0x20}
      - {series: 'densecount_camera_fault{camera="c", fault="covered"}', values: 0 1 0 1 0 1 0x20}
    alert_rule_test:
      - {eval_time: 45s, alertname: CameraFault}
      - eval_time: 2m
        alertname: CameraFault
        exp_alerts:
          - exp_labels: {camera: c, fault: dark, severity: warning}
            exp_annotations: {summary: c is dark}
          - exp_labels: {camera: c, fault: covered, severity: warning}
            exp_annotations: {summary: c is covered}
      - {eval_time: 3m, alertname: CameraFault}

  - name: a crowd that is counted only now and then fires, and so does its camera's fault
    interval: 15s
    input_series:
      - *zone
      - series: densecount_crowding_ratio{camera="c", zone="z"}
        values: 2 stale _ 2 stale _ 2 stale _ 2 stale _ 2 stale _ 2 stale _
      - series: densecount_peak_people_per_square_meter{camera="c", zone="z"}
        values: 6 stale _ 6 stale _ 6 stale _ 6 stale _ 6 stale _ 6 stale _
      - series: densecount_camera_fault{camera="c", fault="silent"}
        values: 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1 0 1 1
    alert_rule_test:
      - {eval_time: 1m, alertname: Crowding, exp_alerts: *crowding}
      - {eval_time: 1m, alertname: LocalCrush, exp_alerts: *crush}
      - {eval_time: 3m, alertname: CameraFault}
      - eval_time: 4m
        alertname: CameraFault
        exp_alerts:
          - exp_labels: {camera: c, fault: silent, severity: warning}
            exp_annotations: {summary: c is silent}

  - name: no target at all
    interval: 1m
    alert_rule_test:
      - eval_time: 1m
        alertname: ServiceDown
        exp_alerts: [{exp_labels: {job: densecount, severity: critical}, exp_annotations: *down}]

  - name: each trouble of the service names its instance only
    interval: 1m
    input_series:
      - series: densecount_request_duration_seconds_bucket{instance="slow", route="/count", le="1.0"}
        values: 0+90x15
      - series: densecount_request_duration_seconds_bucket{instance="slow", route="/count", le="2.5"}
        values: 0+100x15
      - series: densecount_request_duration_seconds_bucket{instance="slow", route="/count", le="+Inf"}
        values: 0+100x15
      - series: densecount_request_duration_seconds_bucket{instance="well", route="/count", le="1.0"}
        values: 0+99x15
      - series: densecount_request_duration_seconds_bucket{instance="well", route="/count", le="+Inf"}
        values: 0+100x15
      - {series: 'densecount_requests_total{instance="well", route="/count", code="200"}', values: 0+999x15}
      - {series: 'densecount_requests_total{instance="well", route="/count", code="400"}', values: 0+999x15}
      - {series: 'densecount_requests_total{instance="well", route="/count", code="500"}', values: 0+1x15}
      - {series: 'densecount_requests_total{instance="well", route="/count", code="503"}', values: 0+1x15}
      - {series: 'densecount_requests_total{instance="hung", route="/count", code="504"}', values: 0+5x15}
      - {series: 'densecount_requests_total{instance="full", route="/count", code="200"}', values: 0+95x15}
      - {series: 'densecount_requests_total{instance="full", route="/count", code="503"}', values: 0+5x15}
      - {series: 'densecount_frames_dropped_total{instance="full", camera="c", reason="busy"}', values: 0+30x15}
      - {series: 'densecount_frames_dropped_total{instance="well", camera="d", reason="busy"}', values: 0+1x15}
      - {series: 'densecount_gpu_host{instance="fallen"}', values: 1x15}
      - {series: 'densecount_gpu_host{instance="gpu"}', values: 1x15}
      - {series: 'densecount_gpu_host{instance="well"}', values: 0x15}
      - {series: 'densecount_model_info{instance="fallen", model="m", runtime="onnxruntime-cpu"}', values: 1x15}
      - {series: 'densecount_model_info{instance="gpu", model="m", runtime="torch-cuda"}', values: 1x15}
      - {series: 'densecount_model_info{instance="well", model="m", runtime="onnxruntime-cpu"}', values: 1x15}
      - {series: 'densecount_reload_failed{instance="edited"}', values: 1x15}
      - {series: 'densecount_reload_failed{instance="well"}', values: 0x15}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing", instance!=""})
        eval_time: 15m
        exp_samples:
          - {labels: '{alertname="SlowCounts", instance="slow"}', value: 1}
          - {labels: '{alertname="ServerErrors", instance="hung"}', value: 1}
          - {labels: '{alertname="Overloaded", instance="full"}', value: 1}
          - {labels: '{alertname="FramesDropped", instance="full"}', value: 1}
          - {labels: '{alertname="GpuHostOnCpu", instance="fallen"}', value: 1}
          - {labels: '{alertname="ReloadFailed", instance="edited"}', value: 1}
